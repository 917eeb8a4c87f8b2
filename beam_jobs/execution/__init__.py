"""Runs a job's tasks on a Beam runner."""
