"""Damaged files give rows, rejects or a DataError: never a crash. FUZZ_CASES sets how many."""

import contextlib
import gzip
import io
import json
import os
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline_runtime.drafting.draft import draft
from pipeline_runtime.errors import DataError, SpecError
from tests.sources.readers import read_path
from tests.sources.test_tfrecord import example, framed

CASES = int(os.environ.get("FUZZ_CASES", 60))
ROWS = [
    {"i": n, "f": n * 1.5, "s": f'é "{n}",\n', "t": f"2024-03-2{n} 10:00", "b": n % 2, "l": [n, 2]}
    for n in range(6)
]
TYPES = ["int", "float", "string", "timestamp", "bool", "list<int>", "list<string>", "vector<2>"]
SPLINTERS = [
    *(bytes([code]) for code in b'""",,;\n\n\r\t \\[]{}:\'-+.e09%\0\x1a\xff\xc3'),
    *(b"\r\n", b"\xef\xbb\xbf", b"\xc2\xa0", b"e\xcc\x81", b"null", b"NA", b"9" * 25, b"1e999"),
    *(b"13/01/24", b"0000-01-01", b"9999-12-31T23:59-23:00", b"1,234", b"0x", b"\\ud800", b"Total"),
]


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 6])):
        at, other = (rng.randrange(len(data) + 1) for _ in range(2))
        new = rng.choice([rng.choice(SPLINTERS)] * 4 + [rng.randbytes(1), data[other : other + 12]])
        data[at : at + rng.choice([0, 0, 1, len(new), 9])] = new
    return bytes(data)


def as_csv(rng):
    mark = rng.choice(",;\t")
    cell = '"{}"'.format
    rows = [
        [cell(str(v).replace('"', '""')) if k in "sl" else str(v) for k, v in r.items()]
        for r in ROWS
    ]
    return damaged("".join(mark.join(row) + "\n" for row in [list(ROWS[0]), *rows]).encode(), rng)


def as_parquet(rng):
    pq.write_table(pa.Table.from_pylist(ROWS), out := io.BytesIO(), compression="none")
    data = bytearray(out.getvalue())
    data[rng.randrange(len(data))] = rng.randrange(256)
    return bytes(data)


def as_tfrecord(rng):
    plain = [example(i=[r["i"]], f=[r["f"]], s=[r["s"].encode()], l=r["l"]) for r in ROWS * 2]
    return framed(damaged(each, rng) if rng.random() < 0.5 else each for each in plain)


MAKERS = {
    "csv": as_csv,
    "csv.gz": lambda rng: damaged(gzip.compress(as_csv(rng), mtime=0), rng),
    "jsonl": lambda rng: damaged("\n".join(map(json.dumps, ROWS)).encode(), rng),
    "json": lambda rng: damaged(json.dumps(ROWS, indent=1).encode(), rng),
    "parquet": as_parquet,
    "tfrecord": as_tfrecord,
}


def outcome(path, columns, **options):
    try:
        result = read_path(path, columns, **options)
    except DataError:
        return None
    every = [*result.lines, *(reject["line"] for reject in result.rejects)]
    assert len(every) == len(set(every))
    return result.rows, result.lines, [reject["line"] for reject in result.rejects]


@pytest.mark.parametrize("suffix", MAKERS)
def test_damage_never_crashes_and_pieces_never_matter(tmp_path, suffix):
    read = 0
    for seed in range(CASES):
        rng = random.Random(seed)
        path = tmp_path / f"{seed}.{suffix}"
        path.write_bytes(MAKERS[suffix](rng))
        columns = dict(zip(ROWS[0], TYPES, strict=False))
        columns[rng.choice(list(columns))] = rng.choice(TYPES)
        options = {"trim": rng.random() < 0.7, "timezone": rng.choice(["UTC", "Europe/Paris"])}
        options["date_format"] = rng.choice([None, None, "epoch_s", "excel", "%d/%m/%Y"])
        if whole := outcome(path, columns, **options):
            read += 1
        if suffix in ("csv", "jsonl"):
            assert outcome(path, columns, piece_bytes=rng.randint(30, 200), **options) == whole, (
                seed
            )
        if seed % 6 == 0:
            with contextlib.suppress(DataError, SpecError):
                draft(str(path), "b", str(tmp_path / "spec.yaml"), "fuzzed")
    assert read or suffix == "csv.gz"
