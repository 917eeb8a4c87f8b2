"""The pages at the moments when a person acts on them, wide and at a phone's width."""

import datetime as dt
import random
import shutil
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest

from pipeline_runtime.monitoring.report import dashboard
from pipeline_runtime.monitoring.status import nights
from pipeline_runtime.spec import load_spec
from pipeline_runtime.store.leases import Lease
from tests.support.browser import PHONE, WIDE, assert_readable, visit
from tests.support.history import LAST, night, write_history
from tests.support.pipelines import click_rows, headrace, write_csv, write_days, write_spec

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("width", [WIDE, PHONE])]

KEYS = {"model": {"kind": "trees"}, "gate": {"slices": ["category"], "tolerance": 0.3}}


@pytest.fixture(scope="module")
def story(tmp_path_factory, run_pipeline):
    """Two nights publish. A rollback freezes, and holds the third. The fourth's labels are noise.

    Each moment's dashboard is kept beside the real one, where its links work.
    """
    folder = tmp_path_factory.mktemp("story")
    write_days(folder, days=6)
    rows = click_rows(dt.date(2024, 6, 5))
    rows["user"][3] = "nobody"
    write_csv(folder / "data" / "2024-06-05.csv", rows)
    rows = click_rows(dt.date(2024, 6, 7))
    random.Random(0).shuffle(rows["click"])
    write_csv(folder / "data" / "2024-06-07.csv", rows)
    spec, index = write_spec(folder, **KEYS), folder / "headrace-store" / "clicks" / "index.html"
    seen = SimpleNamespace(spec=spec, ids={}, reports={})

    def keep(name):
        setattr(seen, name, shutil.copy(index, index.with_name(f"{name}.html")))

    def run(day, status):
        result = run_pipeline(spec, f"2024-06-0{day}")
        assert result.status == status
        seen.ids[day], seen.reports[day] = Path(result.model).parts[-3][:12], result.report

    run(4, "published")
    keep("first")
    run(5, "published")
    headrace("rollback", spec, "--reason", "too slow", check=True)
    run(6, "held")
    keep("frozen")
    headrace("unfreeze", spec, check=True)
    keep("thawed")
    run(7, "held")
    keep("degraded")
    headrace("promote", spec, seen.ids[6], check=True)
    headrace("rollback", spec, "--no-freeze", check=True)
    headrace("promote", spec, seen.ids[6], check=True)
    keep("replaced")
    return seen


def text(page, selector):
    return " ".join(page.locator(selector).all_inner_texts())


def test_one_night_has_a_score(story, browser, width):
    page = visit(browser, story.first, width)
    tile = page.locator(".tiles div", has_text="AUC on its test rows").locator("dd")
    assert 0.7 < float(tile.inner_text()) < 1
    assert_readable(page)


@pytest.mark.parametrize("moment", ["frozen", "thawed"])
def test_a_model_that_passed_is_offered_for_promotion(story, browser, width, moment):
    page = visit(browser, getattr(story, moment), width)
    commands = page.locator("header code").all_inner_texts()
    assert f"headrace promote {story.spec} {story.ids[6]}" in commands
    assert text(page, "h1") != "All is well"
    assert_readable(page)


def test_a_degraded_models_scores_and_alert_do_not_pass_to_the_next(story, browser, width):
    old, new = story.ids[4], story.ids[6]
    before, after = (visit(browser, each, width) for each in (story.degraded, story.replaced))
    assert old in before.locator(".alert", has_text="is degraded").inner_text()
    assert "AUC on 2024-06-07" in text(before, ".tiles")
    assert "degraded" not in text(after, "header") and "on 2024-06-07" not in text(after, ".tiles")
    assert text(after, "h1") == "The new model is not measured yet"
    assert f"Model {new} has not been measured" in text(after, "header")
    for part in ("#drift h2", "#slices h2"):
        assert f"model {old}, which is no longer live" in text(after, part)
    assert_readable(before)
    assert_readable(after)


def test_each_change_by_a_person_is_marked_and_names_its_models(story, browser, width):
    page, ids = visit(browser, story.replaced, width), story.ids
    chart = page.locator("#metrics figure").first
    marks = chart.locator("rect.rollback, rect.promote")
    assert len({each.get_attribute("x") for each in marks.all()}) == 4
    first = f"rolled back {ids[5]}, and restored {ids[4]}: too slow"
    assert first in marks.first.text_content() and first in text(page, "#changes")
    labels = [each.get_attribute("aria-label") for each in page.locator("a.night").all()]
    assert [each.split(": ")[1] for each in labels[:3]] == ["published", "rolled back", "promoted"]
    box = page.locator("a.night").first.bounding_box()
    assert min(box["width"], box["height"]) >= (40 if width == PHONE else 24)


def test_every_value_can_be_read_with_a_keyboard(story, browser, width):
    page = visit(browser, story.replaced, width)
    assert page.locator("figure").count() == page.locator("figure .values").count() == 6
    for name, shown in (("Rejects", "2024-06-05\t1"), ("Volume", "2024-06-04\t600")):
        figure = page.locator("figure", has_text=name)
        figure.locator("summary").press("Enter")
        assert shown in figure.locator("table").inner_text()
    page.locator("#drift summary").press("Enter")
    assert all(f"2024-06-0{day}" in text(page, "#drift .values") for day in (5, 6, 7))
    assert all(f"2024-06-0{day}" in text(page, "#metrics > .scroll") for day in (5, 6, 7))


def test_a_report_is_a_snapshot_that_links_to_the_dashboard(story, browser, width):
    page = visit(browser, story.reports[5], width)
    assert "This is a snapshot" in text(page, "header")
    assert "boosting round" in page.locator("#model figure").first.text_content()
    assert "log loss" in page.locator("#model figcaption").first.inner_text()
    assert "above one" not in text(page, "#thresholds")
    assert_readable(page)
    page.get_by_role("link", name="Dashboard", exact=True).click()
    assert page.url.endswith("/clicks/index.html") and page.locator("#nights").is_visible()


def test_rejected_rows_are_flagged_on_their_own_night_alone(story, browser, width):
    own, later = (visit(browser, story.reports[day], width) for day in (5, 6))
    assert "1 of the 600 rows of 2024-06-05 was rejected" in text(own, "#findings")
    assert "rejected on 2024-06-05" in text(own, ".tiles")
    assert "rejected" not in text(later, "header") and "1 in 2024-06-05" in text(later, "#rows")
    assert "1 of its 600 rows rejected" in text(visit(browser, story.degraded, width), "#nights")


def test_a_model_that_the_gate_refused_shows_better_and_worse(story, browser, width):
    page = visit(browser, story.reports[7], width)
    assert text(page, "h1").startswith("Held") and "fail" in text(page, "#gate")
    for metric, higher in (("log loss", "worse"), ("AUC", "better")):
        row = page.locator("#comparison tr", has_text=metric).first
        _, own, live, change = row.locator("td").all_inner_texts()
        assert (higher in change) == (float(own) > float(live)) or change == "the same"
    heading = page.locator("#slices th", has_text="against live")
    box, card = heading.bounding_box(), page.locator("#slices section").bounding_box()
    assert "log loss" in heading.inner_text()
    assert box["x"] + box["width"] <= card["x"] + card["width"]
    assert_readable(page)


def test_no_link_is_dead_after_gc(story, browser, width, tmp_path):
    shutil.copytree(story.spec.parent, tmp_path, dirs_exist_ok=True)
    headrace("gc", tmp_path / "spec.yaml", "--older-than=0", "--keep=1", check=True)
    page = visit(browser, tmp_path / "headrace-store" / "clicks" / "index.html", width)
    links = page.evaluate("[...document.links].map(each => each.href)")
    assert 0 < page.locator("a.night[href]").count() < 4
    assert all(Path(url2pathname(urlsplit(each).path)).exists() for each in links)


def test_running_and_killed_nights_are_told_apart_and_have_no_link(browser, width, tmp_path):
    spec = load_spec(write_spec(tmp_path))
    write_history(spec, 3)
    store, day = spec.open_store(), dt.timedelta(days=1)
    dead, alive = (night(LAST + n * day, "running", model=None) for n in (1, 2))
    for each in (dead, alive):
        nights.write(store, each)
    with Lease(store, run=alive.run):
        page = visit(browser, dashboard.write(spec, store, alive.started), width)
    assert page.locator("#nights .badge").all_inner_texts()[:2] == ["running", "killed"]
    assert "The run for 2024-07-01 was killed" in text(page, ".alert")
    assert page.locator("a.night:is(.running, .killed):not([href])").count() == 2
    assert_readable(page)


def test_a_cell_without_drift_shows_in_the_dark(story, browser, width):
    page = visit(browser, story.degraded, width, color_scheme="dark")
    brightness = """each => {
      const canvas = new OffscreenCanvas(1, 1).getContext('2d');
      canvas.fillStyle = getComputedStyle(each).backgroundColor;
      canvas.fillRect(0, 0, 1, 1);
      return canvas.getImageData(0, 0, 1, 1).data.slice(0, 3).reduce((a, b) => a + b) / 3;
    }"""
    cells = [each.evaluate(brightness) for each in page.locator(".strip i:not(.unknown)").all()]
    assert min(cells) >= page.locator("#drift").evaluate(brightness) + 15
