"""Other ways to do the same job. Each is a script: SPEC OUTPUT FILE..."""
