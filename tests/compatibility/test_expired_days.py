"""The rows that release 88aa9b2 stored of days whose raw files have expired."""

import datetime as dt
import json

from pipeline_runtime.sources.discovery.partitions import find_partitions
from pipeline_runtime.sources.reader import cut, read
from pipeline_runtime.spec import load_spec
from pipeline_runtime.spec.read_options import ReadOptions


def test_they_are_read_as_their_files_were_after_a_new_column_and_gc(with_history):
    path = with_history.folder / with_history.spec
    path.write_text(path.read_text().replace("returned: int}", "returned: int, note: string}"))
    with_history.headrace("gc", path, "--older-than", "0", "--keep", "1")
    spec = load_spec(path)
    found = {e.key: e for e in find_partitions(spec, dt.date(2024, 6, 9), spec.open_store())}

    def rows(key):
        read_options = ReadOptions.of_partition(spec, found[key].table)
        batches = (
            batch for piece in cut(read_options, found[key]) for batch in read(read_options, piece)
        )
        return [row for batch in batches for row in batch.table.to_pylist()]

    orders = json.loads((with_history.folder / "every_order.json").read_text())
    for day in (f"2024-06-0{number}" for number in range(1, 5)):
        expected = [(each["price"], None) for each in orders if each["ts"].startswith(day)]
        assert [(row["price"], row["note"]) for row in rows(day)] == expected
    assert 3 in [row["user"] for row in rows("visit/2024-06-01")]
