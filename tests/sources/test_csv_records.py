"""Where records start and end, at any piece size."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline_runtime.errors import DataError
from pipeline_runtime.sources import limits
from pipeline_runtime.sources.formats.delimited.quotes import Quoting
from tests.sources.readers import read_path

NOTES = {"id": "int", "note": "string"}
AS_WRITTEN = {"trim": False, "null_values": []}


@settings(max_examples=250)
@given(
    rows=st.lists(st.tuples(*[st.text('ab ,;"\r\n\t\\é', max_size=6)] * 2), max_size=12),
    delimiter=st.sampled_from(",;\t"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    piece_bytes=st.integers(1, 80),
)
def test_agrees_with_pythons_csv(read_text, rows, delimiter, line_end, quoting, piece_bytes):
    text = ""
    for row in [("a", "n", "b"), *((a, n, b) for n, (a, b) in enumerate(rows))]:
        csv.writer(out := io.StringIO(), delimiter=delimiter, quoting=quoting).writerow(row)
        text += out.getvalue().removesuffix("\r\n") + line_end
    oracle = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    records = [(row, oracle.line_num) for row in oracle]
    columns = {"a": "string", "n": "int", "b": "string"}
    try:
        result = read_text(text, columns, piece_bytes=piece_bytes, **AS_WRITTEN)
    except DataError as error:  # a database's dump would write one backslash like this
        assert "\\\\" in text and "`source.escape`" in str(error)
        result = read_text(text, columns, piece_bytes=piece_bytes, escape="none", **AS_WRITTEN)
    assert result.rows == [
        {"a": a or None, "n": int(n), "b": b or None} for (a, n, b), _ in records[1:]
    ]
    assert result.lines == [last + 1 for _, last in records[:-1]]
    assert not result.rejects


@settings(max_examples=400)
@given(
    text=st.text('a ,""\n', max_size=40), padded=st.booleans(), filler=st.sampled_from([0, 3000])
)
def test_the_last_record_end_is_pythons_even_with_stray_quotes(text, padded, filler):
    lines = text.replace("a", "a" * (filler + 1)).splitlines(keepends=True)
    oracle = csv.reader([*lines, "\0"], skipinitialspace=padded)
    counts = [oracle.line_num for _ in oracle]
    whole = [n for n in counts if n <= len(lines) and lines[n - 1].endswith("\n")]
    expected = len("".join(lines[: max(whole, default=0)]))
    assert Quoting(ord(","), padded).last_end("".join(lines).encode()) == expected


def test_a_quoted_crlf_survives_at_every_offset(read_text):
    text = "id,note\r\n" + "".join(f'{n},"A\r\nB"\r\n' for n in range(12))
    for piece_bytes in range(1, 40):
        assert read_text(text, NOTES, piece_bytes=piece_bytes).column("note") == ["A\r\nB"] * 12


@pytest.mark.parametrize("shift", range(9))
def test_a_quoted_crlf_survives_the_edge_of_arrows_own_blocks(read_text, shift):
    padding = f"0,{'x' * ((1 << 20) - 40 + shift)}\n"
    result = read_text("id,note\n" + padding + '1,"A\r\nB"\n' * 10, NOTES)
    assert result.column("note")[1:] == ["A\r\nB"] * 10


def test_a_line_break_in_quotes_never_makes_a_row(read_text):
    text = "id,note,y\n" + '1,"x\n7,fake,1",0\n' * 200_000
    result = read_text(text, {**NOTES, "y": "int"}, piece_bytes=20_001)
    assert result.pieces > 100
    assert result.column("note") == ["x\n7,fake,1"] * 200_000
    assert result.lines == list(range(2, 400_002, 2))


def test_identical_rows_all_stay(read_text):
    assert len(read_text("id,note\n" + "1,a\n" * 100, NOTES, piece_bytes=16).rows) == 100


@pytest.mark.parametrize("others", ["plain", '"quoted"'])
@pytest.mark.parametrize("piece_bytes", [64, 1 << 20])
def test_an_unclosed_quote_is_refused_with_its_line(read_text, others, piece_bytes):
    rows = [f"{n},{others}" for n in range(1000)]
    rows[9] = '9,"open'
    with pytest.raises(DataError, match=r"data\.csv, line 11: a quote opens"):
        read_text("\n".join(["id,note", *rows]), NOTES, piece_bytes=piece_bytes, max_rejected=1e6)


def test_an_unclosed_quote_in_the_last_row_is_refused(read_text):
    with pytest.raises(DataError, match="line 3: a quote opens"):
        read_text('id,note\n1,a\n2,"cut of', NOTES)


def test_a_quote_inside_bare_text_is_text(read_text):
    result = read_text('id,note\n1,5" disk\n2,x\n3,7" tape\n', NOTES, piece_bytes=5)
    assert result.column("note") == ['5" disk', "x", '7" tape']


@pytest.mark.parametrize("piece_bytes", [7, 1 << 20])
def test_sparks_backslash_escapes_are_read(read_text, piece_bytes):
    text = 'id,note\n1,"say \\"hi\\", ok"\n2,"a\\\\b,"\n3,\\\\host\n4,"5\\""\n'
    notes = read_text(text, NOTES, piece_bytes=piece_bytes).column("note")
    assert notes == ['say "hi", ok', "a\\b,", "\\\\host", '5"']


def test_a_backslash_is_plain_in_a_standard_file(read_text):
    notes = read_text('id,note\n1,"C:\\dir\\"\n2,"\\\\host"\n', NOTES).column("note")
    assert notes == ["C:\\dir\\", "\\\\host"]


def zipped(data, *others):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("data.csv", "__MACOSX/._data.csv", *others):
            archive.writestr(name, data)
    return out.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "two.gz": lambda data: gzip.compress(data[:1001]) + gzip.compress(data[1001:]),
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zip": zipped,
}
MANY = ("id,note\n" + "".join(f'{n},"n\n{n * 7919}"\n' for n in range(5000))).encode()


@pytest.mark.parametrize("suffix", PACKERS)
def test_compressed_copies_give_equal_rows(read_text, suffix):
    packed = read_text(PACKERS[suffix](MANY), NOTES, f"data.csv.{suffix}", piece_bytes=100)
    assert packed == read_text(MANY, NOTES)


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_cut_off_archive_is_refused(read_text, suffix):
    data = PACKERS[suffix](MANY)
    with pytest.raises(DataError, match=r"data\.csv\..*, line \d+: the \w+ data is cut off"):
        read_text(data[: len(data) // 2], NOTES, f"data.csv.{suffix}", max_rejected=1e6)


@pytest.mark.parametrize(
    ("other", "why"), [("b.csv", "2 files"), ("[Content_Types].xml", "format: excel")]
)
def test_an_archive_of_something_else_is_refused(read_text, other, why):
    with pytest.raises(DataError, match=why):
        read_text(zipped(MANY, other), NOTES, "data.zip")


def test_a_record_past_the_limit_is_refused(read_text, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 1 << 20)
    with pytest.raises(DataError, match="line 3: the record is over the limit"):
        read_text(gzip.compress(b'id,note\n1,a\n2,"' + b"x" * (40 << 20)), NOTES, "data.csv.gz")


def test_a_large_record_within_the_limit_is_read(read_text):
    result = read_text(f"id,note\n1,{'x' * 3_000_000}\n2,y\n", NOTES)
    assert [len(note) for note in result.column("note")] == [3_000_000, 1]


def test_too_many_columns_are_refused(read_text):
    with pytest.raises(DataError, match="the limit is 50,000"):
        read_text("id,note" + ",x" * limits.COLUMNS + "\n", NOTES)


def test_csv_spectrum(shared):
    paths = sorted((shared / "data/csv_spectrum/csvs").iterdir())
    assert len(paths) == 11
    for path in paths:
        expected = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_bytes())
        for piece_bytes in (3, 1 << 20):
            result = read_path(path, dict.fromkeys(expected[0], "string"), piece_bytes=piece_bytes)
            assert result.rows == [{k: v or None for k, v in row.items()} for row in expected]
