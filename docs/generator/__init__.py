"""Writes the JSON Schema and the reference from the spec's types and the commands."""
