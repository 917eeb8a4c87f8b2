"""One module for each kind of artifact: its recipe and its facts. `table.py` lists them."""
