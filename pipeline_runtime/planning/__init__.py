"""Decides which artifacts a run needs, and says why."""
