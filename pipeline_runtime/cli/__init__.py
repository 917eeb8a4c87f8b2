"""The `headrace` command. Each module registers its commands, and imports what it needs late."""
