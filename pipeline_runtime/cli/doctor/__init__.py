"""`headrace doctor`: finds what would stop a run on this machine, before a night does."""
