"""Writes the SavedModel, and the sample of rows that verify holds it to."""
