"""The ingest job: raw partitions to typed rows and their summaries. It needs no TensorFlow."""
