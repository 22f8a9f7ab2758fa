"""The live service: a Monitor kept on disk, with HTTP, a pipe and Kafka around it."""
