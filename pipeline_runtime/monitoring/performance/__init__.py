"""How the live model does on each new day, and how its inputs have moved."""
