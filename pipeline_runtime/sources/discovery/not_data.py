"""Files that lie among data files, and must not be read as rows."""

import contextlib
import os
import re
from collections.abc import Iterable

from pipeline_runtime.errors import DataError
from pipeline_runtime.store import files

_USUAL = re.compile(
    r"/(_SUCCESS|_(started|committed)_\w+|_(common_)?metadata|\.DS_Store|\.git\w*|\.keep|\._[^/]*"
    r"|\.[^/]*\.crc)$|/(\.ipynb_checkpoints|\.git|__MACOSX)/"
)
_UNFINISHED = re.compile(
    r"/(_temporary|__magic[^/]*|\.spark-staging[^/]*|\.hive-staging[^/]*|\.~tmp~|\+tmp)/"
    r"|\._COPYING_$|\.in-?progress(\.[\w-]+)?$"  # Hadoop, Flink
    r"|\.(te?mp|gstmp|pending|partial|filepart|uploading|(cr|op)?download)(/|$)"
    r"|[^\d/][^/]*\.part$"  # Firefox's; Dask calls its finished files 0.part, 1.part
    r"|/\.[^/]+\.\w+\.\w{6}$"  # rsync
    r"|\.(csv|tsv|jsonl?|parquet|gz)\.(?=\d*[a-f])[0-9a-f]{8}$",  # the AWS CLI
    re.IGNORECASE,
)
_EDITORS = re.compile(r"(~|\.(sw[op]|bak|orig|lock)|/#[^/]*#|/~\$[^/]*|/\.~lock\.[^/]*)$")
_SIDECARS = re.compile(
    r"(\.(metadata|crc|md5|sha\d+(sum)?|checksum|done|ok|ready|avsc|aria2)|-metadata\.json"
    r"|manifest|/manifest(-\w+)?\.json|\.manifest\.json|[0-9a-f]{12}-manifest\.csv|_\$folder\$"
    r"|:Zone\.Identifier|/(SUCCESS|Thumbs\.db|(desktop|schema)\.ini|(md5|sha\d+)sums(\.txt)?)"
    r"|/(readme|licen[cs]e)(\.(md|txt|rst))?)$",
    re.IGNORECASE,
)
_SIDECAR = "a sidecar or a manifest, not data"
_REASONS = (
    (_UNFINISHED, "still being written, or left by a writer that stopped"),
    (_EDITORS, "an editor's lock or backup"),
    (_SIDECARS, _SIDECAR),
)
# Spark marks its own files with `_`, but `_year=2024` is a partition's folder.
_HIDDEN = re.compile(r"/(\.|_(?![^/]*=))")
_COLUMNAR = re.compile(r"\.(parquet|orc|avro)$|\.metadata\.json$")


def reason(name: str, asked_for: str, keep_sidecars: bool) -> str | None:
    """Why a file below a pattern's fixed part is skipped: "" if that goes without saying."""
    name = f"/{name.lstrip('/')}"
    if _USUAL.search(name):
        return ""
    for rule, why in _REASONS:
        is_wanted = rule.search(f"/{asked_for}") or (keep_sidecars and why == _SIDECAR)
        if rule.search(name) and not is_wanted:
            return why
    return "its name, or its folder's, starts with . or _" if _HIDDEN.search(name) else None


def table_kind(folder: str) -> str | None:
    """Which kind of table with a log the folder is, if any."""
    if folder.startswith(("http", "ftp")):  # some servers answer for any path
        return None
    with contextlib.suppress(PermissionError):  # a folder above the data need not be ours to list
        for kind, log in (("delta", "_delta_log"), ("hudi", ".hoodie")):
            if files.exists(files.join(folder, log)):
                return kind
        if any(n.endswith(".metadata.json") for n in files.names(files.join(folder, "metadata"))):
            return "iceberg"
    return None


def refuse_tables(paths: Iterable[str], cleared: set[str]) -> None:
    """A table's folder also holds files that its log has replaced. `cleared` is a cache."""
    for path in filter(_COLUMNAR.search, paths):
        folder = path
        while (folder := os.path.dirname(folder)).strip("/") and folder not in cleared:
            if folder.endswith(":"):
                break
            if "=" not in os.path.basename(folder) and (kind := table_kind(folder)):
                raise DataError(_table_refusal(folder, kind))
            cleared.add(folder)


def _table_refusal(folder: str, kind: str) -> str:
    name = {"delta": "a Delta Lake", "iceberg": "an Iceberg", "hudi": "a Hudi"}[kind]
    fix = (
        "Headrace can't read Hudi: export a snapshot as Parquet, or query it with `source.url`."
        if kind == "hudi"
        else f"Give `source.path` that folder, with `format: {kind}` and, for days, `date_column`."
    )
    return f"{folder} is {name} table, whose files include replaced and deleted rows. {fix}"
