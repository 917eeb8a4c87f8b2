"""Small descriptions of columns that merge exactly, and always in the same way."""
