"""What TFRecords hold: their schema, and the byte format of both layouts."""
