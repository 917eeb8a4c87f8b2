"""Carries out a plan: the steps of a run, and the child processes that do their work."""
