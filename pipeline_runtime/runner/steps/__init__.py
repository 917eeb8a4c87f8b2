"""One module for each step of a run. `table.py` lists them in order."""
