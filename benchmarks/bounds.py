"""The memory of whole runs on data at the edge of the stated limits.

python -m benchmarks.bounds [CASE ...]
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from benchmarks.measuring import HEADRACE, measure
from pipeline_runtime.spec import limits

Rows = Iterator[dict[str, Any]]


def _lists(longest: int) -> Rows:
    for n in range(4000):
        length = longest if n == 1234 else 1 + n % 5
        yield {"x": [f"item{(n + at) % 3000}" for at in range(length)], "y": n % 2}


def _classes() -> Rows:
    return (
        {"x": [f"item{n % 500}", f"item{n % 499}"], "y": n % limits.CLASSES} for n in range(24_000)
    )


# Each case's rows, its feature's keys, its task and its last step.
CASES: dict[str, tuple[Rows, dict[str, int], str, str]] = {
    "short-lists": (_lists(5), {}, "binary", "publish"),
    "one-long-list": (_lists(100_000), {}, "binary", "publish"),
    "one-long-list-records": (_lists(100_000), {}, "binary", "materialize"),
    "longest-max-length": (_lists(5), {"max_length": limits.LIST_VALUES}, "binary", "publish"),
    "most-classes": (_classes(), {}, "multiclass", "publish"),
}


def run(name: str, folder: Path) -> None:
    rows, keys, task, until = CASES[name]
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    spec = {
        "name": "bounds",
        "source": {"path": "rows.jsonl"},
        "columns": {"x": "list<string>", "y": "int"},
        "features": {"x": {"op": "vocabulary", **keys}},
        "label": {"column": "y", "task": task},
        "training": {"epochs": 1},
    }
    (folder / "spec.yaml").write_text(yaml.safe_dump(spec))
    found = measure(*HEADRACE, "run", folder / "spec.yaml", "--until", until)
    print(f"{name:<24}{found.peak_gb:5.2f} GB, over all of the run's processes", flush=True)


if __name__ == "__main__":
    for each in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory(prefix="headrace-") as scratch:
            run(each, Path(scratch))
