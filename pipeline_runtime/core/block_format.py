"""`layout: blocks`: a record is a `tf.train.Example` that holds many rows as raw columns.

Each record key maps to a bytes list. Its first value is the column's values, row after row, as
little-endian float32 or int64, or an image's own bytes. A column whose rows differ in size has a
second value: each row's size in bytes, as little-endian int64.
"""

# An int64 feature: how many rows the record holds. Its name carries the format's version.
ROWS_KEY = "__rows_v1__"
