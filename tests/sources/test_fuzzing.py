"""Damaged files give rows, rejects or a DataError: never a crash, and never a lost row.

`python -m benchmarks.fuzzing` runs the same checks for as long as it is asked to.
"""

import contextlib
import csv
import gzip
import io
import json
import random
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline_runtime.cli.init.draft import draft
from pipeline_runtime.errors import DataError, SpecError
from tests.sources.readers import read_path
from tests.sources.test_tfrecord import example, framed

CASES = 60
ROWS = [
    {"i": n, "f": n * 1.5, "s": f'é "{n}",\n', "t": f"2024-03-2{n} 10:00", "b": n % 2, "l": [n, 2]}
    for n in range(6)
]
TYPES = ["int", "float", "string", "timestamp", "bool", "list<int>", "list<string>", "vector<2>"]
SPLINTERS = [
    *(bytes([code]) for code in b'""",,;\n\n\r\t \\[]{}:\'-+.e09%\0\x1a\xff\xc3'),
    *(b"\r\n", b"\xef\xbb\xbf", b"\xc2\xa0", b"e\xcc\x81", b"null", b"NA", b"9" * 25, b"1e999"),
    *(b"13/01/24", b"0000-01-01", b"9999-12-31T23:59-23:00", b"1,234", b"0x", b"\\ud800", b"Total"),
    *(b"}{", b"\\\n", b"\\N", b"...", b"(", b")", b"np.", b" days", b"\\x", b"\\U"),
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


def as_escaped(rng):
    rows = ([re.sub(r'([|"\n])', r"\\\1", str(v)) for v in row.values()] for row in ROWS)
    return damaged("".join("|".join(row) + "\n" for row in [list(ROWS[0]), *rows]).encode(), rng)


CELLS = {
    "i": ["1,234", "17850.0", "0x1F", "2 days"],
    "f": ["$(1,234.5)", "12%", "-1 days +23:59:00.5", "P1DT1M0.25S"],
    "s": ["10115.0", "é"],
    "t": ["25 Mar 2024 2:05 PM", "1711375500000", "0000-00-00 00:00:00", "2024-03-25T14:05+01:00"],
    "b": ["yes", "0"],
    "l": [
        "['1' '2']",
        "array([1, 2], dtype=object)",
        '{1,"2",NULL}',
        "[np.int64(1), 2]",
        "(1, 2)",
        "[1 2]",
    ],
}


def as_cells(rng):
    """The framing is sound, so all the damage reaches the parsers of values."""
    rows = (
        [
            damaged(rng.choice(each).encode(), rng)
            if rng.random() < 0.3
            else rng.choice(each).encode()
            for each in CELLS.values()
        ]
        for _ in ROWS
    )
    lines = (b",".join(b'"%b"' % cell.replace(b'"', b'""') for cell in row) for row in rows)
    return b"\n".join([",".join(CELLS).encode(), *lines])


MAKERS = {
    "csv": as_csv,
    "csv.gz": lambda rng: damaged(gzip.compress(as_csv(rng), mtime=0), rng),
    "jsonl": lambda rng: damaged("\n".join(map(json.dumps, ROWS)).encode(), rng),
    "json": lambda rng: damaged(json.dumps(ROWS, indent=1).encode(), rng),
    "escaped.csv": as_escaped,
    "cells.csv": as_cells,
    "joined.json": lambda rng: damaged("".join(map(json.dumps, ROWS)).encode(), rng),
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


def json_lines(line):
    """A CR ends a line, unless it is a space inside sound JSON."""
    try:
        json.loads(line)
    except ValueError:
        return line.splitlines()
    return [line]


def least_rows(suffix, data, options):
    """How many records a plainer reading finds. None where there is no such reading."""
    text = data.decode("latin-1")
    if suffix in ("cells.csv", "parquet", "tfrecord"):
        return {"cells.csv": 6, "tfrecord": 12}.get(suffix)
    if suffix.endswith("json"):  # an object that is whole, and after the end of another
        return len(re.findall(r'2\s*\]\s*\},?\s*\{\s*"i": \d,\s*"f"', text))
    if suffix == "jsonl":
        lines = (each for line in data.split(b"\n") for each in json_lines(line))
        return sum(bool(line.strip(b" \t\x1a\x1e\xef\xbb\xbf")) for line in lines)
    if not (header := re.match(r"i([,;\t|])f\1s\1t\1b\1l\n", text)):
        return None
    if suffix == "escaped.csv":
        records = re.split(r"[\r\n]", re.sub(r"(?s)\\.", "x", text))
    elif options["trim"] or options["escape"] != "none":
        return None
    else:
        records = map("".join, csv.reader(io.StringIO(text, newline=""), delimiter=header[1]))
    return sum(bool(re.search(r"\d", record)) for record in records)


def check(folder, suffix, seed):
    """One case. Says whether the file was read, rather than refused."""
    rng, path = random.Random(seed), folder / f"{seed}.{suffix}"
    path.write_bytes(data := MAKERS[suffix](rng))
    columns = dict(zip(ROWS[0], TYPES, strict=False))
    columns[rng.choice(list(columns))] = rng.choice(TYPES)
    options = {"trim": rng.random() < 0.7, "timezone": rng.choice(["UTC", "Europe/Paris"])}
    options["date_format"] = rng.choice([None, None, "epoch_s", "epoch", "excel", "%d/%m/%Y"])
    options["escape"] = {"escaped.csv": "backslash", "cells.csv": "none"}.get(
        suffix, rng.choice([None, "none"])
    )
    options["null_values"] = rng.choice([["NULL", "\\N"], ["3", "1e999", "2024-03-21"]])
    if whole := outcome(path, columns, **options):
        assert len(whole[1] + whole[2]) >= (least_rows(suffix, data, options) or 0), seed
    if suffix.endswith(("csv", "jsonl")):
        assert outcome(path, columns, piece_bytes=rng.randint(30, 200), **options) == whole, seed
    if seed % 6 == 0:
        with contextlib.suppress(DataError, SpecError):
            draft(str(path), "b", str(folder / "spec.yaml"), "fuzzed")
    path.unlink()
    return bool(whole)


@pytest.mark.parametrize("suffix", MAKERS)
def test_damage_never_crashes_and_pieces_never_matter(tmp_path, suffix):
    read = sum(check(tmp_path, suffix, seed) for seed in range(CASES))
    assert read or suffix == "csv.gz"


def test_a_byte_order_mark_inside_a_file_is_read_alike_wherever_a_piece_starts(tmp_path):
    assert check(tmp_path, "csv", 8545)


def test_a_tie_between_decimal_marks_is_refused_even_if_no_piece_holds_both(tmp_path):
    assert not check(tmp_path, "cells.csv", 763)


def test_a_hexadecimal_epoch_is_read_alike_beside_clean_and_damaged_values(tmp_path):
    assert check(tmp_path, "cells.csv", 1532)
