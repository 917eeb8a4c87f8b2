"""Two whole nights and gc, with the source and the store on Azurite.

.venv/bin/python -m benchmarks.deployment.azure
"""

import json
import os
import tempfile
from pathlib import Path

from benchmarks.deployment.environments import expect, run
from benchmarks.measuring import HEADRACE
from pipeline_runtime.spec import load_spec
from pipeline_runtime.store import files
from tests.support.audit import assert_whole
from tests.support.pipelines import write_days, write_spec
from tests.support.services import Azurite


def main(folder: Path, container: str) -> None:
    *_, first, second = write_days(folder, days=5, rows=300)
    for path in (folder / "data").iterdir():
        files.upload(f"{container}/data/{path.name}", str(path))
    keys = {"training": {"epochs": 1}, "gate": "off", "store": f"{container}/store"}
    spec = write_spec(folder, source={"path": container + "/data/{date}.csv"}, **keys)
    for date in (first, second):
        result = json.loads(run(*HEADRACE, "run", spec, f"--date={date}", "--json"))
        expect(result["status"] == "published", f"the night of {date} publishes")
    store = load_spec(spec).open_store()
    before = len(files.walk(store.root))
    run(*HEADRACE, "gc", spec, "--older-than=0", "--keep=1")
    after = len(files.walk(store.root))
    expect(
        after < before and assert_whole(store), f"gc leaves {after} of {before} files, all whole"
    )
    scores = run(*HEADRACE, "predict", spec, f"{container}/data/{second}.csv")
    expect(scores.count("probability") == 300, "and the live model still scores")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="headrace-") as scratch, Azurite(scratch) as azurite:
        os.environ.update(azurite.environment)
        main(Path(scratch), azurite.container)
