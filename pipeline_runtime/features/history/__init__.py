"""Statistics of a key's earlier rows: events, each day's state, and windows over the states."""
