"""Makes the columns of `tables`, `history`, `derive` and `label.from`, a column at a time."""
