"""Drafts a commented spec from a sample of the data."""
