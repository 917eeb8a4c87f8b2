"""Which models exist, which one is live, and the rules by which that changes."""
