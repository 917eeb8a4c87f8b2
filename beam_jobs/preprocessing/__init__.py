"""A user's own `preprocessing` function, run by TFT itself."""
