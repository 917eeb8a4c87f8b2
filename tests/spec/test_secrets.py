"""No secret that a spec can hold is stored, however it is written."""

import sqlite3
from pathlib import Path

import pytest
import yaml

from pipeline_runtime import SpecError
from pipeline_runtime.secrets import redact
from pipeline_runtime.spec import masking, parse_spec
from tests.support.pipelines import FIRST_DAY, click_rows, write_spec

REST = """
name: shop
columns: {token: string, password: int}
features: {token: {op: vocabulary}}
label: {column: password, task: binary}
"""
ICEBERG = "source: {format: iceberg, table: a.b, catalog: %s}"
SQL = "source: {query: select 1, url: '%s'}"
FILE = "source: {path: a.csv}\n"
WRITTEN = [
    "# größer 😀\n" + ICEBERG % "{token: XYZ}",
    ICEBERG % "{type: rest, uri: 'http://lake', token: XYZ}",
    ICEBERG % r'{credential: "id:X\x59Z", header.X-Tenant: XYZ, s3.secret-access-key: XYZ}',
    ICEBERG % "{uri: 'postgresql://me:XYZ@db/catalog'}",
    ICEBERG % "{<<: {token: &shared XYZ}, adls.sas-token: *shared}",
    "source:\n  format: iceberg\n  table: a.b\n  catalog:\n    gcs.oauth2.token: |\n      XYZ\n",
    SQL % "postgresql://me:X/Y XYZ@db/shop",
    SQL % "mssql+pyodbc:///?odbc_connect=UID%3Dme%3BPWD%3DXYZ",
    SQL % "bigquery://project?credentials_base64=XYZ&api_key=XYZ",
    "source: {url: 'sqlite:///a', query: \"select dblink('host=db password=XYZ')\"}",
    FILE + "notify: {urls: ['json://127.0.0.1/XYZ/${HOME}']}",
    FILE + "beam: {options: {s3_secret_access_key: XYZ, azure_connection_string: XYZ}}",
    FILE + "score: {output: out, " + SQL % "postgresql://me:XYZ@db/shop" + "}",
    FILE + "# token: XYZ\n# urls: [slack://XYZ/XYZ]",
]


@pytest.mark.parametrize("keys", WRITTEN)
def test_the_stored_text_holds_no_secret_and_is_the_same_spec_otherwise(keys):
    text = f"{keys}{REST}"
    stored = masking.masked(parse_spec(text, "/project/spec.yaml").text)
    assert "XYZ" not in stored and r"\x59" not in stored
    assert stored.endswith(REST)
    assert yaml.safe_load(masking.unmasked(stored, text)) == yaml.safe_load(text)


def test_a_variable_is_kept_as_written_and_its_value_is_secret_whatever_its_name(monkeypatch):
    monkeypatch.setenv("LAKE", "open-sesame")
    text = ICEBERG % "{name: lake, token: '${LAKE}'}" + REST
    assert masking.masked(parse_spec(text, "/project/spec.yaml").text) == text
    assert redact("lake refused open-sesame") == "lake refused ***"


def test_a_stored_spec_whose_secret_has_left_todays_spec_cannot_be_used():
    stored = masking.masked(SQL % "postgresql://me:XYZ@db/shop" + REST)
    assert masking.unmasked(stored, SQL % "postgresql://me:XYZ@other/shop" + REST) is None


def test_stars_that_the_user_wrote_are_no_secret():
    stored = masking.masked("source: {path: a.csv, null_values: ['***']}\n" + REST)
    assert masking.unmasked(stored, "source: {path: a.csv}\n" + REST) == stored


def test_a_signed_url_is_refused_as_a_path(tmp_path, run_pipeline):
    spec = write_spec(
        tmp_path, source={"path": "http://127.0.0.1:9/a.csv?sig=XYZW"}, window=None, split=None
    )
    with pytest.raises(SpecError, match=r"sig=\*\*\* holds a secret"):
        run_pipeline(spec, until="ingest")
    assert not _holding(tmp_path, b"XYZW")


def _holding(folder, secret):
    paths = filter(Path.is_file, (folder / "headrace-store").rglob("*"))
    return [path for path in paths if secret in path.read_bytes()]


@pytest.mark.slow
def test_no_file_of_a_published_run_holds_one(tmp_path, run_pipeline, monkeypatch):
    rows = click_rows(FIRST_DAY)
    with sqlite3.connect(tmp_path / "shop.db") as database:
        database.execute("create table clicks (user, category, price, ts, click)")
        values = zip(*(rows | {"ts": list(map(str, rows["ts"]))}).values(), strict=True)
        database.executemany("insert into clicks values (?, ?, ?, ?, ?)", values)
    monkeypatch.setenv("PII_KEY", "sesame-query")
    lake = {"format": "iceberg", "table": "a.b", "catalog": {"token": "sesame-catalog"}}
    spec = write_spec(
        tmp_path,
        source={
            "url": "sqlite:///shop.db",
            "query": "select * from clicks where '${PII_KEY}' > ''",
        },
        window=None,
        split=None,
        model={"kind": "trees"},
        beam={"options": {"s3_secret_access_key": "sesame-option"}},
    )
    spec.write_text(f"{spec.read_text()}# catalog: {lake['catalog']}\n")
    flags = ("--s3_session_token=sesame-flag", "--s3_secret_access_key", "sesame-apart")
    assert run_pipeline(spec, beam_flags=flags).status == "published"
    assert _holding(tmp_path, b"sesame-") == []
