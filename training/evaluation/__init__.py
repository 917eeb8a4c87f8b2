"""Puts questions to exported models: the gate's scores, and how one row is seen."""
