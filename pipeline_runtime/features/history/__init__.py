"""Statistics of a key's earlier rows: each day's state, and windows over the states."""
