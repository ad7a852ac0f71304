"""The engine that the embedded runner and the Kafka workers both drive."""
