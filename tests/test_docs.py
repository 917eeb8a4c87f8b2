"""The docs' links, spec keys and commands exist."""

import re
from pathlib import Path

import pytest
import typer
import yaml

from pipeline_runtime import SpecError
from pipeline_runtime.cli.app import build_app
from pipeline_runtime.spec import parse_spec
from tests.support.pipelines import CLICKS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
pytestmark = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_specs_use_known_keys(page):
    for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL):
        keys = yaml.safe_load(block.replace("${", "{"))
        text = yaml.safe_dump(keys if "name" in keys else CLICKS | keys)
        try:
            parse_spec(text, "/docs/spec.yaml")
        except SpecError as error:  # a fragment may name columns that it does not declare
            assert re.search("not in `columns`|needs a dated source", str(error)), block
            assert "name" not in yaml.safe_load(block)


def test_commands_and_flags_exist(page):
    commands = typer.main.get_command(build_app()).commands
    for name, rest in re.findall(r"(?:^|`|\$ )headrace (\w+)([^`#\n]*)", page.read_text(), re.M):
        leaves = [commands[name], *getattr(commands[name], "commands", {}).values()]
        known = {flag for c in leaves for p in c.params for flag in (*p.opts, *p.secondary_opts)}
        assert set(re.findall(r"--[\w-]+", rest.split(" -- ")[0])) <= known, name + rest
