"""Scores rows with an export, for `predict`, Python and the score step. It needs no Keras."""
