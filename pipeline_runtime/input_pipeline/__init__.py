"""The tf.data runtime: from a dataset's manifest to finished batches."""
