# Apache Kafka and Golem's workers on one host. See docs/kafka.md.
#   docker compose up --detach --scale worker=3
#   docker compose exec store golem top
name: golem

x-golem: &golem
  build: .
  volumes:
    - golem-data:/data
  security_opt:
    - no-new-privileges:true
  cap_drop:
    - ALL

x-settings: &settings
  GOLEM_KAFKA_BROKERS: kafka:19092
  GOLEM_STORE_SHARDS: ${GOLEM_STORE_SHARDS:-4}
  GOLEM_STORE_SPREAD: ${GOLEM_STORE_SPREAD:-1}

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    volumes:
      - kafka-data:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      retries: 5
      start_period: 60s

  # Makes the topics, then waits for `docker compose exec`. LMDB tells processes apart by their
  # id, so every container that opens the store shares this one's process namespace.
  store:
    <<: *golem
    init: true
    restart: unless-stopped
    entrypoint: [sh, -c, golem topics && exec sleep infinity]
    environment: *settings
    depends_on:
      kafka:
        condition: service_healthy

  worker:
    <<: *golem
    command: [worker]
    pid: service:store
    restart: unless-stopped
    stop_grace_period: 35s
    ports:
      - 127.0.0.1:9464-9479:9464
    environment:
      <<: *settings
      GOLEM_KAFKA_METRICS_HOST: 0.0.0.0
      GOLEM_KAFKA_METRICS_PORT: 9464
      # Passed on only where they are set.
      GOLEM_ALERTS_WEBHOOK_URL:
      GOLEM_ALERTS_WEBHOOK_TOKEN:
    depends_on:
      kafka:
        condition: service_healthy
      store:
        condition: service_started
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:9464/healthz", timeout=5)
      interval: 10s
      timeout: 10s
      retries: 3
      start_period: 60s

volumes:
  kafka-data:
  golem-data:
