"""Feeds raw columns to a fitted transform. Materialize, the export and predict all go this way."""
