"""Compares a day of data with the days before it, from their summaries alone."""
