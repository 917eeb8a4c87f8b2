"""One run: its record in the store, its log, and what its steps work with."""
