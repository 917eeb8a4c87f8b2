"""python -m benchmarks.public_tables {tuning,unseen} [--only NAME] [--keep FOLDER]

Each table is written as train.csv and test.csv. Headrace drafts a spec from that folder and runs
it unedited. The error is log loss or RMSE. A ratio below 1 is a win over the better rival.
"""

import argparse
import datetime as dt
import json
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.public_tables import rival
from benchmarks.public_tables.tables import SETS, Table
from pipeline_runtime.artifacts.run_record import RunOptions
from pipeline_runtime.cli.init.draft import draft
from pipeline_runtime.runner.execute import execute
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.runner.start import start_run
from pipeline_runtime.spec import load_spec


def our_score(table: Table, folder: Path, children: Children) -> tuple[str, float]:
    """The kind of model that `init` chose, and its export's score on every row of test.csv."""
    from pipeline_runtime.sources.reader import read_file
    from training.export.exported import Exported

    path = folder / "spec.yaml"
    path.write_text(draft(str(folder / "data"), table.label, str(path), table.name).text)
    spec, options = load_spec(path), RunOptions(date=dt.date(2024, 1, 1))
    if spec.label.task != table.task:
        raise SystemExit(f"`init` took {table.name} for a {spec.label.task} task.")
    result = execute(start_run(spec, spec.open_store(folder), options, Reporter(), children))
    export = Exported(str(result.model))
    read_options = export.card.parsing.read_options(export.card.request_columns, spec.source)
    batches = read_file(read_options, str(folder / "data" / "test.csv"))
    key = "prediction" if table.task == "regression" else "probability"
    predicted = np.concatenate([export.predict(batch.table)[key] for batch in batches])
    _, labels, classes, known = rival.read(table, folder / "data")
    if spec.label.positive == tuple(classes[:1]):
        predicted = 1 - predicted
    return export.card.kind, rival.score(table.task, labels[known:], predicted)


def _rival_scores(table: Table, folder: Path) -> dict[str, float]:
    kept = folder / "rival.json"
    if not kept.exists():
        table.write(folder / "data")
        kept.write_text(json.dumps(rival.rival_scores(table, folder / "data")))
    return dict(json.loads(kept.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("tables", choices=SETS)
    parser.add_argument("--only", action="append")
    parser.add_argument("--keep", type=Path, help="keeps the files and stores for the next run")
    options, ratios = parser.parse_args(), []
    print("| Table | Rows | Task | Model | Headrace | Rivals | Ratio | Seconds | Data from |")
    print("|---|---|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="headrace-") as scratch, Children(keep=True) as kept:
        for table in SETS[options.tables]:
            if options.only and table.name not in options.only:
                continue
            folder = (options.keep or Path(scratch)).resolve() / table.name
            theirs, began = _rival_scores(table, folder), time.monotonic()
            kind, ours = our_score(table, folder, kept)
            ratios.append(ours / min(theirs.values()))
            rivals = ", ".join(f"{name} {each:.5g}" for name, each in theirs.items())
            task = table.task + ", text" * bool(table.text) + ", later" * bool(table.later)
            print(
                f"| {table.name} | {len(rival.read(table, folder / 'data')[1]):,} | {task} "
                f"| {kind} | {ours:.5g} | {rivals} "
                f"| {ratios[-1]:.3f} | {time.monotonic() - began:.0f} | {table.credit} |",
                flush=True,
            )
    close = sum(ratio <= 1.02 for ratio in ratios)
    print(f"\n{close} of {len(ratios)} within 2% or better; mean ratio {np.mean(ratios):.3f}")


if __name__ == "__main__":
    main()
