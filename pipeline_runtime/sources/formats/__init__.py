"""One reader for each file format. `readers.py` lists them."""
