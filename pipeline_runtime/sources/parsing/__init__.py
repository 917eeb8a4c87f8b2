"""Turns columns as files hold them into the declared types."""
