"""Finds the partitions that a run reads, and identifies their contents."""
