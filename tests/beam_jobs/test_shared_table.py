"""Small vocabularies share a lookup table, and a large one has its own. Their ids are alike."""

import itertools
from pathlib import Path

import pytest

from tests.support.pipelines import read_records, write_csv, write_spec

pytestmark = pytest.mark.slow

MANY = 20_100
# The same tokens in other orders, and some that look like another vocabulary's keys.
TOKENS = ["a", "a", "a", "1:a", "1:a", ":", None]


def test_each_id_is_its_tokens_line_in_its_own_file(tmp_path, run_pipeline):
    columns = {
        "row": range(MANY),
        "large": [f"t{n}" for n in range(MANY)],
        "one": list(itertools.islice(itertools.cycle(TOKENS), MANY)),
        "two": list(itertools.islice(itertools.cycle([":", *TOKENS[3:], ":", ":", "a"]), MANY)),
        "click": [n % 2 for n in range(MANY)],
    }
    write_csv(tmp_path / "data.csv", columns)
    features = {
        "large": {"op": "vocabulary", "top_k": MANY - 50},
        "one": {"op": "vocabulary"},
        "two": {"op": "vocabulary", "top_k": 2, "oov_buckets": 3},
    }
    spec = write_spec(
        tmp_path,
        source={"path": "data.csv"},
        columns={"row": "float", "click": "int"} | dict.fromkeys(features, "string"),
        features=features | {"row": {"op": "identity"}},
        window=None,
        split={"validation": {"fraction": 0}, "test": {"fraction": 0}},
    )
    result = run_pipeline(spec, until="materialize")
    records = read_records(result.records["train"])
    assert len(records) == MANY
    for name, op in features.items():
        unseen = op.get("oov_buckets", 1)
        tokens = Path(result.transform, "transform_fn", "assets", name).read_text().splitlines()
        ids = {token: [n] for n, token in enumerate(tokens, unseen + 1)} | {None: [0]}
        for record in records:
            assert record[name] in ids.get(columns[name][int(record["row"])], range(1, unseen + 1))
