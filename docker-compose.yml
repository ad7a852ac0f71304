# Apache Kafka, an object store, Golem's workers and its page. See docs/kafka.md.
#   docker compose up --detach --scale worker=3
#   docker compose exec store golem top
name: golem

x-golem: &golem
  build: .
  init: true
  restart: unless-stopped
  volumes:
    - /data # each container gets its own, as LMDB's files cannot be shared between them
  depends_on:
    store:
      condition: service_healthy
  security_opt:
    - no-new-privileges:true
  cap_drop:
    - ALL

x-keys: &keys
  AWS_ACCESS_KEY_ID: golem
  AWS_SECRET_ACCESS_KEY: ${OBJECTS_SECRET:-golem-s3cret}

x-settings: &settings
  <<: *keys
  AWS_ENDPOINT_URL: http://objects:8333
  AWS_REGION: us-east-1
  GOLEM_STORE_BUCKET: s3://golem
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

  objects:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command:
      - server
      - -s3
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=256
    environment: *keys
    volumes:
      - objects-data:/data
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 60s

  # Makes the bucket and the topics, moves in any store that its volume already has, and then
  # waits for `docker compose exec`.
  store:
    <<: *golem
    entrypoint:
      - sh
      - -ec
      - |
        python -c 'from pyarrow.fs import S3FileSystem as S3
        S3(region="us-east-1", endpoint_override="'$$AWS_ENDPOINT_URL'", allow_bucket_creation=True).create_dir("golem")'
        golem topics
        test -e "$$GOLEM_DATA_DIR/ready" || golem compact
        touch "$$GOLEM_DATA_DIR/ready"
        exec sleep infinity
    environment: *settings
    volumes:
      - golem-data:/data
    depends_on:
      kafka:
        condition: service_healthy
      objects:
        condition: service_healthy
    healthcheck:
      test: [CMD, test, -e, /data/ready]
      interval: 5s
      start_period: 1h

  page:
    <<: *golem
    command: [serve]
    restart: on-failure:3
    ports:
      - 127.0.0.1:8321:8321
    environment:
      <<: *settings
      GOLEM_WEB_HOST: 0.0.0.0
      GOLEM_WEB_TOKEN: # the page does not start without one

  worker:
    <<: *golem
    command: [worker]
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
  objects-data:
  golem-data:
