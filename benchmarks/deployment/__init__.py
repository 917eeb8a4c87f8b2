"""Slow checks of what is installed and deployed. None is part of `make test`."""
