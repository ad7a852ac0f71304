"""A local Apache Kafka broker, from its Maven artifacts."""
