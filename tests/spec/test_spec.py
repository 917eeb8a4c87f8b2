import pytest

from pipeline_runtime import SpecError
from pipeline_runtime.secrets import redact
from pipeline_runtime.spec import load_spec, parse_spec
from tests.support.pipelines import CLICKS, write_spec

TEXT = """\
version: 1
name: shop
source:
  path: data/{date}.csv
columns:
  no: string
  price: float
  sold: string
features:
  no: {op: vocabulary}
label: {column: sold, task: binary, positive: [007, yes]}
"""


def test_yaml_guesses_no_types_and_paths_start_at_the_spec():
    spec = parse_spec(TEXT, "/project/spec.yaml")
    assert (list(spec.features), spec.label.positive) == (["no"], ("007", "yes"))
    assert (spec.source.path, spec.store) == ("/project/data/{date}.csv", "/project/headrace-store")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  path:", "  pth:", "line 4: source.pth: unknown key. Did you mean `path`?"),
        ("vocabulary}", "vocabulary, mincount: 2}", "line 10.*Did you mean `min_count`"),
        ("name: shop", "name: shop\nalerts: on", "alerts: unknown key. Use one of: version, name"),
        ("name: shop", "name: shop\ngate: {age: 3d}", "Did you mean `max_age`"),
        ("name: shop", "name: shop\ngate: {max_age: 3}", "'3' is not a duration"),
        ("name: shop", "name: shop\nnotify: {when: [late]}", "expected 'failed', 'held'"),
        ("op: vocabulary", "op: vocab", "'vocab' is not an op"),
        ("op: vocabulary", "op: zscore", "`zscore` takes .* but 'no' is string"),
        ("  no: {op", "  sold: {op", "'sold' is the label"),
        ("  no: {op: vocabulary", "  a_missing: {op: log, column: price", "reserved"),
        ("  no: {op: vocabulary", "  prize: {op: log", "Did you mean 'price'"),
        ("price: float", "price: money", "line 7.*'money' is not a type"),
        ("price: float", "price: float\n  price: int", "line 8: `price` is given twice"),
        ("version: 1", "version: 2", "Upgrade Headrace"),
        ("name: shop", "name: ../shop", "use letters"),
        ("name: shop", "name: ${NO_SUCH_NAME}", "Export NO_SUCH_NAME"),
        ("name: shop", "name: shop\nsplit: {test: {days: 1}}", "leaves no training day"),
        ("name: shop", "name: shop\ntimezone: Mars/Base", "such as Europe/Paris"),
        ("name: shop", "name: [shop", "not valid YAML"),
    ],
)
def test_a_fault_is_told_with_its_line_and_fix(old, new, message):
    with pytest.raises(SpecError, match=message):
        parse_spec(TEXT.replace(old, new), "/project/spec.yaml")


def test_the_flag_beats_the_environment_which_beats_the_spec(tmp_path, monkeypatch):
    spec = load_spec(write_spec(tmp_path, store="own"))
    assert spec.open_store().root == f"{tmp_path}/own/clicks"
    monkeypatch.setenv("HEADRACE_STORE", "s3://bucket/team/")
    assert spec.open_store().root == "s3://bucket/team/clicks"
    assert spec.open_store("/flag").root == "/flag/clicks"


def test_secrets_are_masked(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "p@ss/word")
    source = {"url": "postgresql://me:${SHOP_PASSWORD}@db/shop", "query": "select :start"}
    spec = load_spec(write_spec(tmp_path, source=source, columns=CLICKS["columns"]))
    assert "p@ss" not in repr(spec) + spec.text + spec.model_dump_json()
    assert redact("no p@ss/word for x://me:other@db") == "no *** for x://me:***@db"


def test_a_notification_url_is_a_secret_whatever_its_variable_is_called(tmp_path, monkeypatch):
    monkeypatch.setenv("CHAT", "json://127.0.0.1/first-key")
    monkeypatch.setenv("PAGER", "")
    urls = ["${CHAT}", "${PAGER}", "json://127.0.0.1/second-key"]
    spec = load_spec(write_spec(tmp_path, notify={"urls": urls}))
    assert len(spec.notify.urls) == 2
    shown = repr(spec) + spec.model_dump_json() + redact(f"{spec.text} json://127.0.0.1/first-key")
    assert "-key" not in shown


@pytest.mark.parametrize("text", ["90s", "15m", "3h", "7d", "100d", "0.5s"])
def test_a_duration_is_stored_as_it_is_written(text):
    spec = parse_spec(f"{TEXT}gate: {{max_age: {text}}}", "/project/spec.yaml")
    assert spec.gate.model_dump(mode="json")["max_age"] == text
