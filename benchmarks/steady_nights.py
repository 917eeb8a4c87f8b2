"""How often the gate holds a sound model, on July and August of the demo's flights.

    python -m benchmarks.steady_nights {trees,mlp}

Each night trains from scratch, and no day is kept out by the data checks. A last night trains on
shuffled labels, and must be held.
"""

import argparse
import datetime as dt
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.csv
import yaml

from benchmarks.incremental import run
from pipeline_runtime.cli.demo import flights as demo
from pipeline_runtime.runner.processes.children import Children

_NIGHTS = 62


def shuffle_labels(path: Path) -> None:
    text = pyarrow.csv.ConvertOptions(column_types={"arr_delay": "string", "time_hour": "string"})
    table = pyarrow.csv.read_csv(path, convert_options=text)
    labels = table["arr_delay"].take(np.random.default_rng(0).permutation(len(table)))
    pyarrow.csv.write_csv(table.drop("arr_delay").append_column("arr_delay", labels), path)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("kind")
    kind, held = parser.parse_args().kind, 0
    with tempfile.TemporaryDirectory(prefix="headrace-") as scratch, Children(keep=True) as kept:
        spec, store = Path(demo.lay_out(scratch)), Path(scratch, "store")
        keys = {"model": {"kind": kind}, "refit_every": 7, "checks": "off"}
        spec.write_text(yaml.safe_dump(yaml.safe_load(spec.read_text()) | keys))
        dates = [demo.DATE + dt.timedelta(days=n) for n in range(_NIGHTS + 2)]
        for date in dates[:-1]:
            night = run(spec, store, kept, date=date)
            held += night.status == "held"
            print(date, night.status, night.metrics["test"]["log_loss"], night.reason, flush=True)
        print(f"{held} of {_NIGHTS} nights were held.")
        for days in range(3, 28):  # all but the test days
            shuffle_labels(spec.parent / "flights" / f"{dates[-1] - dt.timedelta(days)}.csv")
        print(f"With shuffled labels: {run(spec, store, kept, date=dates[-1]).status}.")


if __name__ == "__main__":
    main()
