"""`python -m pipeline_runtime.cli` is `headrace`."""

from pipeline_runtime.cli.app import main

if __name__ == "__main__":
    main()
