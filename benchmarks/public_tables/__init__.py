"""The quality benchmark on public tables: `headrace init` and `run`, unedited, against a rival."""
