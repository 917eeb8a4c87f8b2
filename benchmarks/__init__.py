"""Speed, memory, quality and faults. Run each as `python -m benchmarks.NAME --help`."""
