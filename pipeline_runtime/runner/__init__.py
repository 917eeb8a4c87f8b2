"""Starts a run or a backfill, takes it through the steps, and sums it up."""
