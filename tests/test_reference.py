"""The JSON Schema and the reference are current, and the schema takes specs as they are written."""

import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from docs.generator.reference import generated_files
from pipeline_runtime import SpecError
from pipeline_runtime.spec import parse_spec
from tests.support.pipelines import CLICKS, headrace

ROOT = Path(__file__).parents[1]
SCHEMA = json.loads((ROOT / "pipeline_runtime/spec/schema.json").read_text())
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SPECS = [
    path
    for folder in ("dags", "docker/pipelines", "pipeline_runtime")
    for path in sorted((ROOT / folder).rglob("*.yaml"))
]


class EditorLoader(yaml.SafeLoader):
    """An editor leaves dates as text."""


EditorLoader.add_constructor("tag:yaml.org,2002:timestamp", EditorLoader.construct_yaml_str)


def faults(text, base=CLICKS):
    spec = json.loads(json.dumps(base)) | yaml.load(text, EditorLoader)
    return [error.message for error in Draft7Validator(SCHEMA).iter_errors(spec)]


def load(text):
    others = {key: value for key, value in CLICKS.items() if key not in yaml.safe_load(text)}
    return parse_spec(yaml.safe_dump(others) + text, "/specs/spec.yaml")


def test_the_generated_files_are_current():
    Draft7Validator.check_schema(SCHEMA)
    stale = [path.name for path, text in generated_files().items() if path.read_text() != text]
    assert not stale, "Run `make reference`."


@pytest.mark.parametrize("path", SPECS, ids=lambda path: str(path.relative_to(ROOT)))
def test_the_schema_takes_the_shipped_specs(path):
    assert not faults(path.read_text(), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_schema_takes_the_specs_in_the_docs(page):
    blocks = re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)
    assert not [fault for block in blocks for fault in faults(block)]


@pytest.mark.parametrize(
    "text",
    [
        "version: 1",
        "checks: off",
        "gate: 'off'",
        "checks: {shift: {stop: off}, volume: off, columns: {price: off}}",
        "gate: {max_age: 36h}",
        "keys: order_id",
        "notify: {urls: 'json://localhost', when: failed}",
        "training: {epochs: '${NUMBER}', learning_rate: 1e-3, xla: yes, class_weights: {1: 5}}",
        "records: {compression: GZIP}",
        "model:",
        "label: {column: click, task: binary, positive: 1, threshold: {recall: 0.5}, delay: 0}",
        "source: {path: 'a/{date}.csv', null_values: -999, exclude: [2024-03-07]}",
        "split: {test: {column: ts, from: 2024-06-01}}",
        "history: {seen: {by: category, stats: count, over: 7d}}",
        "tables: {t: {source: {path: t.csv}, columns: {category: string, n: int}, key: category}}",
    ],
)
def test_the_schema_takes_the_short_forms_that_the_loader_takes(text, monkeypatch):
    monkeypatch.setenv("NUMBER", "3")
    load(text)
    assert not faults(text)


@pytest.mark.parametrize(
    "text",
    [
        "windw: 3",
        "window: 0",
        "window: many",
        "columns: {price: decimal}",
        "features: {price: {op: zscore, buckets: 3}}",
        "features: {price: {op: nothing}}",
        "gate: {max_age: 3 weeks}",
        "checks: {shift: {stop: never}}",
        "label: {task: binary}",
    ],
)
def test_the_schema_refuses_the_mistakes_that_the_loader_refuses(text):
    with pytest.raises(SpecError):
        load(text)
    assert faults(text)


def test_a_draft_points_to_a_schema_beside_it(tmp_path):
    rows = "".join(f"{n * 37 % 101}.5,{n % 2}\n" for n in range(200))
    (tmp_path / "sales.csv").write_text(f"price,sold\n{rows}")
    spec = tmp_path / "specs/sales.yaml"
    done = headrace("init", tmp_path / "sales.csv", "--label", "sold", "-o", spec)
    assert done.returncode == 0, done.stderr
    relative = re.match(r"# yaml-language-server: \$schema=(\./.+)\n", spec.read_text())[1]
    assert json.loads((spec.parent / relative).read_text()) == SCHEMA
    assert not faults(spec.read_text(), {})
