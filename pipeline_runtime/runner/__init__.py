"""Takes a run through its steps, in child processes, and collects what runs leave behind."""
