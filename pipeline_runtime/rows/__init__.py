"""Typed rows: how they are stored, labelled and split. Arrow and NumPy, a column at a time."""
