"""What the rivals are asked to do: the z-scores and vocabularies of a Headrace spec."""

import sys
from dataclasses import dataclass

import yaml


@dataclass(frozen=True)
class Job:
    numbers: list[str]
    min_counts: dict[str, int]
    label: str
    output: str
    files: list[str]

    @classmethod
    def from_arguments(cls) -> "Job":
        path, output, *files = sys.argv[1:]
        with open(path) as file:
            spec = yaml.safe_load(file)
        features = spec["features"].items()
        numbers = [name for name, op in features if op["op"] == "zscore"]
        counts = {n: op.get("min_count", 1) for n, op in features if op["op"] == "vocabulary"}
        if len(numbers) + len(counts) != len(features):
            sys.exit("The rivals know only the ops zscore and vocabulary.")
        return cls(numbers, counts, spec["label"]["column"], output, files)
