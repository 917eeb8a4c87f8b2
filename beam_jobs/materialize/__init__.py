"""The materialize job: typed rows through the TFT graph into TFRecord shards."""
