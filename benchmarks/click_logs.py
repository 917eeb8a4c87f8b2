"""Synthetic click logs, each with its spec. The wide one has the shape of the Criteo logs."""

import datetime as dt
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import yaml

FIRST_DAY = dt.date(2026, 1, 1)
_ROWS_AT_ONCE = 250_000
# From a handful of tokens to a million, with five long tails.
_VOCABULARIES = (3, 4, 10, 15, 18, 24, 27, 100, 300, 600, 650, 1500, 2200, 3200, 5700, 5700)
_VOCABULARIES += (12_500, 14_000, 15_000, 29_000, 93_000, 220_000, 550_000, 700_000, 840_000, 10**6)
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)

Maker = Callable[[np.random.Generator, int], pa.Table]


def _tokens(rng: np.random.Generator, rows: int, size: int, salt: int) -> pa.Array:
    """Eight hex digits each. A token's frequency falls with its rank, as in Zipf's law."""
    ranks = np.exp(rng.uniform(0, np.log(size), rows)).astype(np.uint32)
    scrambled = (ranks + np.uint32(salt << 21)) * np.uint32(0x9E3779B1)
    digits = _HEX[(scrambled[:, None] >> np.arange(28, -1, -4, dtype=np.uint32)) & 15]
    return pa.array(digits.view("S8").ravel(), pa.string(), mask=rng.random(rows) < 0.05)


def wide(numbers: int = 13, strings: int = 26) -> Maker:
    def make(rng: np.random.Generator, rows: int) -> pa.Table:
        columns = {"label": pa.array(rng.binomial(1, 0.25, rows))}
        for n in range(numbers):
            counts = np.exp(rng.normal(2, 1.5, rows)).astype(np.int64)
            columns[f"count_{n}"] = pa.array(counts, mask=rng.random(rows) < 0.2)
        for n, size in zip(range(strings), itertools.cycle(_VOCABULARIES)):
            columns[f"token_{n}"] = _tokens(rng, rows, size, n)
        return pa.table(columns)

    return make


def learnable(rng: np.random.Generator, rows: int) -> pa.Table:
    """The wide log, with a label that seven tokens, one pair of them and one number tell of."""
    table = wide()(rng, rows)
    effects = []
    for n in (0, 3, 7, 9, 12, 16, 20):
        coded = table[f"token_{n}"].combine_chunks().fill_null("0").dictionary_encode()
        effects.append(
            np.sin([int(each, 16) for each in coded.dictionary.to_pylist()])[coded.indices]
        )
    size = np.log1p(table["count_0"].fill_null(7).to_numpy())
    logit = sum(effects) / 2 + effects[1] * effects[2] + size / 3 - 2
    return table.set_column(0, "label", pa.array(rng.binomial(1, 1 / (1 + np.exp(-logit)))))


def narrow(rng: np.random.Generator, rows: int) -> pa.Table:
    sizes = {"user": 200_000, "item": 50_000, "category": 40}
    return pa.table(
        {
            "label": rng.binomial(1, 0.1, rows),
            **{name: _tokens(rng, rows, size, n) for n, (name, size) in enumerate(sizes.items())},
            "price": rng.lognormal(3, 1, rows).round(2),
            "seconds": rng.integers(0, 86_400, rows),
        }
    )


def last_day(days: int) -> dt.date:
    return FIRST_DAY + dt.timedelta(days=days - 1)


def write_log(folder: Path, make: Maker, days: int, rows: int, **keys: Any) -> Path:
    """Write `days` files of `rows` rows, unless they are there, and return their spec's path."""
    folder.mkdir(parents=True, exist_ok=True)
    schema = make(np.random.default_rng(0), 1).schema
    plain = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
    for day in range(1, days + 1):
        path, rng = folder / f"{last_day(day)}.csv", np.random.default_rng(day)
        if not path.exists():
            with pyarrow.csv.CSVWriter(folder / "draft", schema, write_options=plain) as writer:
                for done in range(0, rows, _ROWS_AT_ONCE):
                    writer.write(make(rng, min(_ROWS_AT_ONCE, rows - done)))
            (folder / "draft").rename(path)
    is_text = {field.name: field.type == pa.string() for field in schema if field.name != "label"}
    spec = {
        "name": "clicks",
        "source": {"path": "{date}.csv"},
        "columns": {"label": "int", **{n: "string" if t else "float" for n, t in is_text.items()}},
        "window": days,
        "split": {"validation": {"fraction": 0.01}, "test": {"fraction": 0.01}},
        "features": {
            name: {"op": "vocabulary", "min_count": 2} if text else {"op": "zscore"}
            for name, text in is_text.items()
        },
        "label": {"column": "label", "task": "binary"},
    }
    (folder / "spec.yaml").write_text(yaml.safe_dump(spec | keys, sort_keys=False))
    return folder / "spec.yaml"
