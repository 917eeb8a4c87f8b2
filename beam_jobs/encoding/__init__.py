"""Turns columns of features into the bytes of records."""
