"""From typed rows to what a model sees: joins, history, splits, summaries and the transform."""
