"""What runs the stages: Kafka clients, retries, dead letters and background jobs."""
