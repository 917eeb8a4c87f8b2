"""The report of a real run, in a real browser."""

import datetime as dt
from pathlib import Path

import pytest

from pipeline_runtime.errors import DataError
from tests.support.pipelines import click_rows, write_csv, write_spec

pytestmark = pytest.mark.slow

COLUMN = "<script>window.hit='column'</script>"
TOKEN = '"><script>window.hit=\'token\'</script><img src=x onerror="window.hit=1">'
SECRET = "open&sesame"


@pytest.fixture(scope="module")
def reports(tmp_path_factory, run_pipeline):
    """Of a regression that is published, and of the next night, which its checks stop."""
    folder = tmp_path_factory.mktemp("report")
    for day in (dt.date(2024, 6, n) for n in range(1, 6)):
        rows = click_rows(day)
        names = {"books": TOKEN, "toys": SECRET} if day.day < 5 else {}
        rows[COLUMN] = [names.get(c, c if names else f"<b>{c}") for c in rows.pop("category")]
        rows["user"][7] = "<script>window.hit='reject'</script>"
        write_csv(folder / "data" / f"{day}.csv", rows)
    spec = write_spec(
        folder,
        source={"path": "data/{date}.csv", "null_values": ["${DB_PASSWORD}x"]},
        columns={COLUMN: "string", "user": "int", "click": "int", "price": "float"},
        features={"kind": {"op": "vocabulary", "column": COLUMN}, "click": {"op": "identity"}},
        label={"column": "price", "task": "regression"},
        gate={"slices": [COLUMN, "user"]},
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DB_PASSWORD", SECRET)
        published = run_pipeline(spec).report
        with pytest.raises(DataError) as stopped:
            run_pipeline(spec, "2024-06-05")
    return {"published": published, "failed": stopped.value.__notes__[0].removeprefix("Report: ")}


@pytest.mark.parametrize("status", ["published", "failed"])
def test_data_stays_text_and_nothing_is_fetched(reports, browser, status):
    # The page's own policy forbids scripts. It is lifted here, to test the escaping itself.
    page = browser.new_context(bypass_csp=True, offline=True).new_page()
    requests, address = [], Path(reports[status]).as_uri()
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address, timeout=180_000)
    assert requests == [address]
    assert page.evaluate("window.hit") is None
    assert page.locator("script, img").count() == 0
    assert page.locator("body > :first-child h1").inner_text().lower() == status
    text = page.locator("body").text_content()
    assert all(each in text for each in (COLUMN, TOKEN, "window.hit='reject'"))
    assert "sesame" not in text
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_a_report_has_every_part_that_its_run_reached(reports):
    published, failed = (Path(reports[each]).read_text() for each in ("published", "failed"))
    for part in ("Where every row went", "Rows a day", "Time per step", "The first rejected rows"):
        assert part in published
        assert part in failed
    for part in ("The gate", "Training", "Residuals", "Calibration", "Slices"):
        assert f">{part}" in published
        assert f">{part}" not in failed
    assert "has new values" in failed


def test_the_count_of_findings_is_that_of_the_list(reports, browser):
    page = browser.new_page()
    page.goto(Path(reports["failed"]).as_uri(), timeout=180_000)
    counted = page.locator(".tiles div", has_text="findings").locator("dd").inner_text()
    assert int(counted) == page.locator("#findings tr").count() > 0


def test_the_dashboard_of_these_nights_keeps_data_as_text_and_links_to_each(reports, browser):
    page = browser.new_context(bypass_csp=True, offline=True).new_page()
    page.goto((Path(reports["failed"]).parents[2] / "index.html").as_uri(), timeout=180_000)
    assert page.evaluate("window.hit") is None
    assert page.locator("script, img").count() == 0
    assert page.locator("h1").inner_text() == "1 thing needs attention"
    assert COLUMN in page.locator(".alert").inner_text()
    assert "sesame" not in page.content()
    page.locator("a.night.published").click()
    assert page.url == Path(reports["published"]).as_uri()
