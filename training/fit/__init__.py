"""Fits a network to a dataset: the loop, its metrics, checkpoints and devices."""
