"""Writes the SavedModel, and loads it again. Loading needs no Keras."""
