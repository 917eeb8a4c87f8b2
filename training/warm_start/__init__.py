"""Starts a network from an earlier model's weights."""
