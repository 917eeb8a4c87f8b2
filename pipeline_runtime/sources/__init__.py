"""Reads raw data of every format as typed Arrow columns."""
