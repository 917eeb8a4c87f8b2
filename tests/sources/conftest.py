import itertools

import pytest

from tests.sources.readers import read_path


@pytest.fixture(scope="module")
def read_text(tmp_path_factory):
    """Saves text or bytes as a new file, and reads it."""
    root, numbers = tmp_path_factory.mktemp("texts"), itertools.count()

    def read(text, columns, name="data.csv", **options):
        path = root / str(next(numbers)) / name
        path.parent.mkdir(parents=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read_path(path, columns, **options)

    return read


@pytest.fixture(scope="module")
def read_cells(read_text):
    """Reads cells as the column `x` of a CSV file. The first is on line 2."""

    def read(cells, kind, mark=",", **options):
        quoted = ('"' + cell.replace('"', '""') + '"' for cell in cells)
        text = f"n{mark}x\n" + "".join(f"{n}{mark}{cell}\n" for n, cell in enumerate(quoted))
        return read_text(text, {"n": "int", "x": kind}, **options)

    return read
