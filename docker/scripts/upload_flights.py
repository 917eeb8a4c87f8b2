"""Puts the demo's daily files on the S3 server, for pipelines/flights.yaml."""

import tempfile
from pathlib import Path

import fsspec

from pipeline_runtime.cli.demo import flights as demo

BUCKET = "headrace"


def main() -> None:
    s3 = fsspec.filesystem("s3")
    s3.makedirs(BUCKET, exist_ok=True)
    there = set(s3.find(f"{BUCKET}/flights"))
    with tempfile.TemporaryDirectory() as folder:
        demo.lay_out(folder)
        for day in Path(folder).glob("flights/*.csv"):
            if (key := f"{BUCKET}/flights/{day.name}") not in there:
                s3.put_file(str(day), key)


if __name__ == "__main__":
    main()
