"""One value that programs and keyboards write in several ways."""

import datetime as dt

import pytest


@pytest.mark.parametrize(
    ("cells", "tokens"),
    [
        (["10115.0", "", "-3.0"], ["10115", None, "-3"]),
        (["K1A", "10115", "10115.0"], ["K1A", "10115", "10115"]),
        (["1.0", "1.1", "1.10"], ["1.0", "1.1", "1.10"]),
        (["007.0", "1.0"], ["007.0", "1.0"]),
    ],
)
def test_codes_that_were_written_as_floats_are_their_ints(read_cells, cells, tokens):
    for piece_bytes in (4, 1 << 20):
        result = read_cells(cells, "string", piece_bytes=piece_bytes)
        assert (result.column("x"), result.warnings) == (tokens, set())


def test_a_spec_can_ask_for_them_as_written(read_cells):
    assert read_cells(["1.0"], "string", trim=False).column("x") == ["1.0"]
    assert read_cells(["1.0"], {"type": "string", "values": ["1.0"]}).column("x") == ["1.0"]


def test_digits_of_any_width_and_script_are_read(read_cells):
    wide = str.maketrans({chr(code): chr(code + 0xFEE0) for code in range(0x21, 0x7F)})

    def read(kind, *cells):
        return read_cells([cell.translate(wide) for cell in cells], kind).column("x")

    assert read("int", "123", "-4", "\u0664\u0662") == [123, -4, 42]
    assert read("float", "1,234.5", "12%", "\uffe5300") == [1234.5, 0.12, 300]
    assert read("timestamp", "2024/3/25") == [dt.datetime(2024, 3, 25, tzinfo=dt.UTC)]
