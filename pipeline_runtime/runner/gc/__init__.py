"""Garbage collection: what a store still needs, and the removal of the rest."""
