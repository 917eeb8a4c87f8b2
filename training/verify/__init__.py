"""Proves that an export serves what training saw. It needs no Keras."""
