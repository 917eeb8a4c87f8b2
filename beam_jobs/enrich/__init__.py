"""The enrich jobs: history states, made columns and lookups. They need no TensorFlow."""
