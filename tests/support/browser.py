"""A real browser, and ways to see what a person would in it."""

import shutil
from pathlib import Path

import pytest

WIDE, PHONE = 1280, 390
PATIENCE_MS = 180_000

# A word is split if its letters lie on several lines. One that is too long for any line may be.
_SPLIT_WORDS = """() => {
  const split = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const text = texts.currentNode;
    if (!text.parentElement.closest('td, th, dd')) continue;
    const words = /(?<![\\w\\/.-])[\\w.,%]{2,14}(?![\\w\\/-])/g;
    for (const word of text.data.matchAll(words)) {
      const range = new Range();
      range.setStart(text, word.index);
      range.setEnd(text, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) split.push(word[0]);
    }
  }
  return split;
}"""


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, timeout=PATIENCE_MS)


def visit(browser, path, width=WIDE, **options):
    page = browser.new_page(viewport={"width": width, "height": 900}, **options)
    page.goto(Path(path).as_uri(), timeout=PATIENCE_MS)
    return page


def assert_readable(page):
    """With everything unfolded: no word is split, no markup shows, and the page fits."""
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate(_SPLIT_WORDS) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    text = page.locator("body").inner_text()
    assert [each for each in ("`", "-0.0%", "e+0") if each in text] == []
