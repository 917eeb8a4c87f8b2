"""The TFRecord format: the records' schema, both layouts, and how they are written and read."""
