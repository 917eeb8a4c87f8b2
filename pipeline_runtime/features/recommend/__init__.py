"""Candidates for each entity, from its own items, items like them, and popular ones."""
