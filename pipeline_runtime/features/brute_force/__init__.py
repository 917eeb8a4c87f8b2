"""Verify's second opinion: a few rows' joins and history, worked out again from typed rows.

It shares no rule of time, hash, sort or state with the code that it checks. Each value is found by
filtering on the key itself, and comparing times.
"""
