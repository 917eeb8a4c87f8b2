"""What a path given to `init` holds: which files, in which format, and on which days."""

import datetime as dt
import os
import re
from collections import Counter
from dataclasses import dataclass, field

from pipeline_runtime.artifacts.partitions import UNDATED, InputFile
from pipeline_runtime.errors import SpecError
from pipeline_runtime.sources.discovery import not_data, patterns
from pipeline_runtime.sources.formats import readers
from pipeline_runtime.sources.reader import input_files
from pipeline_runtime.spec.dates import DATE_FIELD
from pipeline_runtime.store import files

_YEAR = r"(?<!\d)((?:19|20)\d\d)"
_MONTH = r"(0[1-9]|1[0-2])"
_DAY = r"(0[1-9]|[12]\d|3[01])"
_GAP = r"([-_./]?|/\w+=)"
# Each pattern's odd groups are the fields, in this order, and its even groups lie between them.
_DATES = (
    (
        re.compile(rf"{_YEAR}{_GAP}{_MONTH}{_GAP}{_DAY}(?=\D|$|\d\d(\d\d){{0,2}}\D)"),
        ("Y", "m", "d"),
    ),
    (re.compile(rf"{_YEAR}{_GAP}([1-9]|1[0-2])(/|/\w+=)([1-9]\d?)(?!\d)"), ("Y", "-m", "-d")),
    (re.compile(rf"(?<!\d){_DAY}([-_.]){_MONTH}([-_.]){_YEAR}(?!\d)"), ("d", "m", "Y")),
    (re.compile(rf"(?<!\d){_MONTH}([-_.]){_DAY}([-_.]){_YEAR}(?!\d)"), ("m", "d", "Y")),
)
_NOT_DATA = re.compile(
    r"(^|/)(readme|licen[cs]e|notice|changelog)[^/]*$|\.(md|ya?ml|py|ipynb|pdf|names)$", re.I
)
# What a writer makes up anew each time: a UUID, a long id, a query's id or a part's number.
_ONE_JOB = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[a-f]*\d)[0-9a-f]{10,}|(?<![a-z])part[-_.]\w*\d"
    r"|^\d{4,6}_(\d|part)|^data_\d|\d-of-\d|^run-\d",
    re.IGNORECASE,
)
_KEPT = r"(\{date[^}]*\}|(?:\.(?!c\d{3})[A-Za-z]\w{0,8}){1,2}$)"
_SPLIT_FOLDERS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "dev"),
    "test": ("test", "testing"),
}


@dataclass
class Origin:
    path: str  # absolute, with `{date}` if the files are dated
    format: str
    files: list[InputFile]
    days: dict[dt.date, list[InputFile]] = field(default_factory=dict)
    held_out: dict[str, str] = field(default_factory=dict)  # a split's path, by its name
    notes: list[str] = field(default_factory=list)


def is_data(name: str) -> bool:
    return not (name.startswith((".", "_")) or _NOT_DATA.search(name))


def is_part(name: str) -> bool:
    """Whether a folder's entry is a day or a piece of a table, and not a table of its own."""
    is_dated = re.search(_YEAR, name) or any(pattern.search(name) for pattern, _ in _DATES)
    return bool(is_dated or "=" in name or _ONE_JOB.search(name))


def _glob(names: list[str]) -> str:
    """A pattern for all the names, with a star where they differ, or will with the next job."""
    parts = [name.split("/") for name in names]
    if len({len(each) for each in parts}) > 1:
        return f"**/{_glob([each[-1] for each in parts])}"
    pattern = []
    for level in map(set, zip(*parts, strict=True)):
        pieces = [re.split(_KEPT, each) for each in level]
        if len({len(each) for each in pieces}) > 1:
            pattern.append("*")
            continue
        same = (set(column) for column in zip(*pieces, strict=True))
        texts = (s.pop() if len(s) == 1 and not _ONE_JOB.search(min(s)) else "*" for s in same)
        pattern.append(re.sub(r"\*+", "*", "".join(texts)))
    return "/".join(pattern)


def _dated(
    name: str, pattern: re.Pattern[str], order: tuple[str, ...]
) -> tuple[dt.date, str] | None:
    """The name's day, and the name with that day as a field."""
    if not (found := pattern.search(name)):
        return None
    numbers = {key[-1]: int(found[2 * at + 1]) for at, key in enumerate(order)}
    try:
        day = dt.date(numbers["Y"], numbers["m"], numbers["d"])
    except ValueError:
        return None
    form = f"%{order[0]}{found[2]}%{order[1]}{found[4]}%{order[2]}"
    # Hide the date's slashes as NUL until the path has been split into its folders.
    placeholder = "{date}" if form == "%Y-%m-%d" else "{date:" + form.replace("/", "\0") + "}"
    return day, name.replace(found[0], placeholder)


def _with_dates(root: str, found: list[InputFile], kind: str) -> Origin | None:
    best: dict[InputFile, tuple[dt.date, str]] = {}
    for pattern, order in _DATES:
        each = {file: _dated(file.path[len(root) + 1 :], pattern, order) for file in found}
        dated = {file: value for file, value in each.items() if value}
        if len(dated) > len(best) or (len(dated) == len(best) > 0 and _span(dated) < _span(best)):
            best = dated
    days: dict[dt.date, list[InputFile]] = {}
    for file, (day, _) in sorted(best.items(), key=lambda item: item[1][0]):
        days.setdefault(day, []).append(file)
    if len(days) < 2 or len(best) < 0.8 * len(found):
        return None
    pattern_text = _glob([name for _, name in best.values()]).replace("\0", "/")
    if not DATE_FIELD.search(pattern_text):
        return None
    notes = [
        f"{file.name} has no date in its path, so it is not read."
        for file in found
        if file not in best
    ]
    return Origin(files.join(root, pattern_text), kind, list(best), days, notes=notes[:3])


def _span(dated: dict[InputFile, tuple[dt.date, str]]) -> dt.timedelta:
    days = [day for day, _ in dated.values()]
    return max(days) - min(days)


def _split_of(name: str) -> str | None:
    word = re.split(r"[./]", name.lower())[0]
    return next((split for split, words in _SPLIT_FOLDERS.items() if word in words), None)


def _with_splits(root: str, found: list[InputFile], kind: str) -> Origin | None:
    """Folders or files called train, validation and test."""
    tops = {file.path[len(root) + 1 :].split("/")[0] for file in found}
    paths = {_split_of(top): files.join(root, top) for top in tops}
    if None in paths or "train" not in paths or len(paths) != len(tops):
        return None
    train = paths.pop("train")
    own = [file for file in found if f"{file.path}/".startswith(f"{train}/")]
    return Origin(train, kind, own, held_out={str(split): path for split, path in paths.items()})


def find(path: str) -> Origin:
    whole = files.resolve(path, os.getcwd())
    if (kind := not_data.table_kind(whole)) in ("delta", "iceberg"):
        return Origin(
            whole, kind, [InputFile(path=f"{kind}:{UNDATED}", name="table", size=0, digest="")]
        )
    pattern = DATE_FIELD.sub(lambda f: re.sub(r"[^/]+", "*", f[1] or "*"), whole)
    listed = re.sub(r"\*\*+(?!/)", "*", pattern)
    found = _among(input_files(listed), path, whole, pattern)
    # A README beside the data is nothing to warn of while drafting.
    found.notes += patterns.match(listed, keep_sidecars=True).notes
    return found


def _among(every: list[InputFile], path: str, whole: str, pattern: str) -> Origin:
    if every[0].path == whole:
        return Origin(whole, readers.guess(every[0]), every)
    data = [file for file in every if not _NOT_DATA.search(file.name)]
    named = [readers.by_name(file.path) for file in data]
    if not any(named):
        named = [readers.guess(file) for file in data]
    counts = Counter(filter(None, named))
    if not counts:
        raise SpecError(f"{path} holds no data files. Give a file, or a folder of them.")
    tables = [kind for kind, _ in counts.most_common() if kind != "images"]
    # A table at the top of a folder of images is what describes them.
    is_described = any("/" not in f.name and k in tables for f, k in zip(data, named, strict=True))
    kind = tables[0] if is_described else counts.most_common(1)[0][0]
    found = [file for file, each in zip(data, named, strict=True) if each == kind]
    is_alone = len(found) == 1 and not _ONE_JOB.search(found[0].name)
    if is_alone and kind != "images" and len(every) > 1:
        return Origin(found[0].path, kind, found)
    root = whole if files.exists(whole) else os.path.dirname(re.split(r"[*?\[]", pattern)[0])
    origin = _with_splits(root, found, kind) if root == whole else None
    if kind != "images":
        origin = origin or _with_dates(root, found, kind)
    if origin:
        return origin
    if kind == "images" or (len(found) == len(every) and root != whole):
        return Origin(pattern, kind, found)
    names = _glob([file.path[len(root) + 1 :] for file in found])
    last = names.rsplit("/", 1)[-1]
    # More files are likely to come, so one file's own name is not the pattern.
    general = names if "*" in last else names.removesuffix(last) + "*" + os.path.splitext(last)[1]
    return Origin(files.join(root, general), kind, found)
