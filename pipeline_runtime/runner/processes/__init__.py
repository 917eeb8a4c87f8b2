"""Work that runs in a child process, and both ends of the pipe to it."""
