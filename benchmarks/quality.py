"""The default models' test figures, beside LightGBM's on the same splits and features.

    python -m benchmarks.quality --data FOLDER [--only adult] [--seeds 1]

FOLDER holds specs/{adult,housing,flowers}.yaml and the data that they point to. Without it, only
the flights demo runs. Every run starts from an empty store, so its seconds cover the whole job.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import yaml

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.row_files import read_split
from pipeline_runtime.cli.demo import flights as demo
from pipeline_runtime.objectives import labels
from pipeline_runtime.spec import load_spec
from pipeline_runtime.spec.split import SPLITS

METRICS = {"adult": "auc", "housing": "rmse", "flowers": "accuracy", "flights": "auc"}


def copy_spec(original: Path, seed: int, folder: Path) -> Path:
    """The same spec, with another seed and a store of its own."""
    body = yaml.safe_load(original.read_text())
    for section in (body["source"], *body["split"].values()):
        if "path" in section:
            section["path"] = str(original.parent / section["path"])
    body["training"] = {**body.get("training", {}), "seed": seed}
    folder.mkdir()
    (folder / "spec.yaml").write_text(yaml.safe_dump(body, sort_keys=False))
    return folder / "spec.yaml"


def _child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(spec: Path) -> tuple[dict[str, Any], float, float]:
    """The run's result, and its wall and CPU seconds."""
    command = [sys.executable, "-m", "pipeline_runtime.cli", "run", str(spec), "--json"]
    command += ["--date", str(demo.DATE), "--store", str(spec.parent / "headrace-store")]
    wall, cpu = time.monotonic(), _child_seconds()
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout), time.monotonic() - wall, _child_seconds() - cpu


def lightgbm_figure(spec_path: Path, model: str, seed: int, metric: str) -> float:
    """LightGBM's defaults with a slower rate and row sampling, cut where validation was best."""
    import lightgbm

    from training.export.exported import Exported

    spec, export = load_spec(spec_path), Exported(model)
    store = spec.open_store(spec_path.parent / "headrace-store")
    partitions, features = (
        Dataset.open(store, export.card.dataset).partitions,
        export.schema.features,
    )
    categories = [n for n, feature in enumerate(features) if feature.kind == "id"]
    sets = {}
    for split in SPLITS:
        table = pa.concat_tables(t for each in partitions for t in read_split(store, each, split))
        matrix = np.stack(list(export.features(table).values()), 1)
        label = labels.encode(table, spec.label, export.schema.label)
        sets[split] = lightgbm.Dataset(
            matrix, label, reference=sets.get("train"), categorical_feature=categories
        )
    settings = {"objective": spec.label.task, "learning_rate": 0.05, "seed": seed, "verbose": -1}
    settings |= {"bagging_fraction": 0.8, "bagging_freq": 1, "num_threads": 1}
    loss = "rmse" if metric == "rmse" else "binary_logloss"
    history: dict[str, Any] = {}
    lightgbm.train(
        {**settings, "metric": list(dict.fromkeys([loss, metric]))},
        sets["train"],
        1500,
        [sets["validation"], sets["test"]],
        ["validation", "test"],
        callbacks=[lightgbm.record_evaluation(history)],
    )
    return float(history["test"][metric][np.argmin(history["validation"][loss])])


def measure(name: str, original: Path, seeds: int, scratch: Path) -> None:
    metric, ours, theirs, walls, cpus = METRICS[name], [], [], [], []
    for seed in range(seeds):
        spec = copy_spec(original, seed, scratch / f"{name}-{seed}")
        result, wall, cpu = run(spec)
        ours.append(result["metrics"]["test"][metric])
        walls.append(wall)
        cpus.append(cpu)
        if name != "flowers":
            theirs.append(lightgbm_figure(spec, result["model"], seed, metric))
    digits = ",.0f" if metric == "rmse" else ".4f"
    each = ", ".join(format(figure, digits) for figure in ours)
    other = format(np.mean(theirs), digits) if theirs else "n/a"
    print(
        f"| {name} | {metric} | {np.mean(ours):{digits}} | {each} | {other} "
        f"| {max(walls):.0f} | {max(cpus):.0f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", choices=METRICS, action="append")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    names = options.only or (list(METRICS) if options.data else ["flights"])
    if not options.data and names != ["flights"]:
        parser.error("every data set but flights needs --data")
    print("| Data | Test metric | Mean | Each seed | LightGBM | Longest run, s | Most CPU, s |")
    print("|---|---|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory(prefix="headrace-") as scratch:
        for name in names:
            if name == "flights":
                original = Path(demo.lay_out(Path(scratch) / "demo"))
            else:
                original = options.data.resolve() / "specs" / f"{name}.yaml"
            measure(name, original, options.seeds, Path(scratch))


if __name__ == "__main__":
    main()
