"""Release 5f1860b kept no record of its nights, and they are shown all the same."""

from pathlib import Path


def nights(released):
    return [(e["date"], e["status"]) for e in released.json("status", "clicks.yaml")["nights"]]


def test_status_shows_its_runs_and_writes_nothing(released):
    before = sorted(released.store.rglob("*"))
    found = released.json("status", "clicks.yaml")
    assert (found["live"]["date"], found["frozen"], found["attention"]) == ("2024-06-05", False, [])
    assert nights(released) == [(f"2024-06-0{n}", "published") for n in (6, 5, 4)]
    assert all(Path(each["report"]).exists() for each in found["nights"])
    assert sorted(released.store.rglob("*")) == before


def test_the_dashboard_shows_them_too(released):
    page = Path(released.headrace("dashboard", "clicks.yaml").strip()).read_text()
    assert page.count('<a class="night published" href=') == 2
    assert page.count('<a class="night rolled-back" href=') == 1
    assert 'rect class="rollback"' in page


def test_they_outlast_gc(released):
    before = nights(released)
    released.headrace("gc", "clicks.yaml", "--older-than", "0", "--keep", "1")
    assert nights(released) == before
