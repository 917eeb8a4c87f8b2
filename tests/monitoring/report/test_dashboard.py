"""The dashboard in a real browser, with few nights and with many."""

import datetime as dt
from pathlib import Path

import pytest

from pipeline_runtime.monitoring.report import dashboard
from pipeline_runtime.spec import load_spec
from tests.support.history import LAST, write_history
from tests.support.pipelines import write_spec

pytestmark = pytest.mark.slow

COLUMNS = ("<script>window.hit=1</script>", '"><img src=x onerror="window.hit=2">' + "long" * 30)
NOW = dt.datetime.combine(LAST, dt.time(23), dt.UTC)


@pytest.mark.parametrize("count", [0, 1, 1000])
def test_it_is_offline_keeps_data_as_text_and_fits_a_phone(tmp_path, browser, count):
    spec = load_spec(write_spec(tmp_path))
    write_history(spec, count, COLUMNS)
    path = Path(dashboard.write(spec, spec.open_store(), NOW))
    # The page's own policy forbids scripts. It is lifted here, to test the escaping itself.
    context = browser.new_context(bypass_csp=True, offline=True, color_scheme="dark")
    page, requests = context.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri(), timeout=180_000)
    assert requests == [path.as_uri()]
    assert page.evaluate("window.hit") is None
    assert page.locator("script, img").count() == 0
    headline = page.locator("body > :first-child h1").inner_text()
    assert headline == ("All is well" if count else "No model is live yet")
    assert page.locator("a.night[href]").count() == count
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 22, 28)"
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    if count > 1:
        assert all(name in page.locator("#drift").inner_text() for name in COLUMNS)
        assert page.locator("#metrics rect.rollback").count() > 0
        assert path.stat().st_size < 1_000_000
