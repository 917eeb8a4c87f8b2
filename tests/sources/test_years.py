"""A two-digit year has a place in its date, and a century. Neither is guessed."""

import pytest

from pipeline_runtime.errors import DataError


def dates(result):
    assert not result.rejects
    return [str(each.date()) for each in result.column("x")]


@pytest.mark.parametrize("cell", ["24/03/25", "24.03.25", "24/03/25 14:05"])
def test_one_days_file_cannot_show_where_the_year_is(read_cells, cell):
    with pytest.raises(DataError, match=r"line 2.*year first or last.*`source.date_format`"):
        read_cells([cell] * 3, "timestamp")
    for fields, expected in (("ymd", "2024-03-25"), ("dmy", "2025-03-24")):
        date_format = cell[2].join(f"%{each}" for each in fields)
        assert dates(read_cells([cell], "timestamp", date_format=date_format)) == [expected]


@pytest.mark.parametrize(
    ("cells", "last"),
    [
        (["3/25/24"], "2024-03-25"),
        (["25/03/99"], "1999-03-25"),
        (["25-Mar-24"], "2024-03-25"),
        (["23/03/24", "24/03/24", "25/03/24"], "2024-03-25"),
        (["01.03.24", "02.03.24", "03.03.24"], "2024-03-03"),
    ],
)
def test_dates_that_can_only_end_with_their_year_are_read(read_cells, cells, last):
    assert dates(read_cells(cells, "timestamp"))[-1] == last


@pytest.mark.parametrize("date_format", [None, "%d/%m/%y"])
def test_a_year_that_would_lie_far_ahead_needs_its_century(read_cells, date_format):
    cells = ["25/03/99", "14/07/67", "02/01/05"]
    with pytest.raises(DataError, match=r"line 3.*1967 or 2067.*`source.latest_year`"):
        read_cells(cells, "timestamp", date_format=date_format)
    born = read_cells(cells, "timestamp", date_format=date_format, latest_year=2024)
    assert dates(born) == ["1999-03-25", "1967-07-14", "2005-01-02"]
    due = read_cells(cells, "timestamp", date_format=date_format, latest_year=2099)
    assert dates(due) == ["2099-03-25", "2067-07-14", "2005-01-02"]
