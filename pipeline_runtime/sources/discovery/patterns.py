"""A path with `{date}` in it: its spellings for a day, and the files that each one matches."""

import contextlib
import datetime as dt
import difflib
import itertools
import os
import re
from dataclasses import dataclass

from pipeline_runtime.sources.discovery import not_data
from pipeline_runtime.spec.dates import DATE_FIELD
from pipeline_runtime.store import files

_WILD = re.compile(r"[*?\[]")
_DIRECTIVE = re.compile(r"%-?.")
_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M"}
_TWO_DIGITS = "[0-9][0-9]"
_CLOCK = {
    **dict.fromkeys(("%H", "%I", "%M", "%S"), _TWO_DIGITS),
    **dict.fromkeys(("%-H", "%-I", "%-M", "%-S"), "[0-9]*"),
    "%p": "[AP]M",
}
# A month or a day may gain or lose its zero only where nothing beside it could be a digit.
_APART = r"(?<![\d*?\]])(?<!%\w)(?<!%-\w)%-?{}(?![\d*?\[%])"


def _template(pattern: str) -> str:
    """The whole pattern as one strftime format."""
    parts = DATE_FIELD.split(pattern)
    parts[0::2] = [text.replace("%", "%%") for text in parts[0::2]]
    parts[1::2] = [field or "%F" for field in parts[1::2]]
    return _DIRECTIVE.sub(lambda found: _SHORTHANDS.get(found[0], found[0]), "".join(parts))


def _filled(template: str, day: dt.date) -> str:
    return _DIRECTIVE.sub(lambda found: _CLOCK.get(found[0]) or day.strftime(found[0]), template)


def fill(pattern: str, day: dt.date | None) -> str:
    """The pattern for a day. Hours, minutes and seconds match all of the day's."""
    return _filled(_template(pattern), day) if day else pattern


def spellings(pattern: str, day: dt.date | None) -> list[str]:
    """`fill`, and then the same with and without the zeros of the month and the day."""
    found = [fill(pattern, day)]
    for zeros in itertools.product(("%", "%-"), repeat=2) if day else ():
        template = _template(pattern)
        for letter, start in zip("md", zeros, strict=True):
            template = re.sub(_APART.format(letter), start + letter, template)
        found.append(_filled(template, day))  # type: ignore[arg-type]
    return list(dict.fromkeys(found))


def hour_of(pattern: str, path: str) -> int | None:
    """The hour that the pattern's `%H` matched in this path."""
    for wanted, found in zip(_template(pattern).split("/"), path.split("/"), strict=False):
        if len(sides := re.split(r"%-?H", wanted, maxsplit=1)) == 2:
            lead = re.escape(_DIRECTIVE.sub(lambda f: "\1" * (4 if f[0] == "%Y" else 2), sides[0]))
            hour = re.match(lead.replace("\1", r"\d?").replace(r"\*", ".*") + r"(\d\d?)", found)
            return int(hour[1]) if hour else None
    return None


def latest_day(pattern: str) -> dt.date | None:
    """The last day that has files."""
    any_day = re.sub(r"(%-?\w)+", "\0", _template(pattern)).replace("%%", "%")
    # One listing says which days are worth a closer look.
    present = "\n".join(files.glob(re.sub(r"\*?\0[\0*]*", "*", any_day)))
    has_year = "%Y" in _template(pattern)
    for days in range(-366, 20_000) if present else ():
        day = dt.date.today() - dt.timedelta(days)
        for each in spellings(pattern, day) if not has_year or str(day.year) in present else ():
            fixed = re.split(r"[*?]|\[.*?\]", each)
            if all(text in present for text in fixed) and match(each).found:
                return day
    return None


def root_of(pattern: str) -> str:
    """The folder that the names of a pattern's files start at."""
    if files.exists(pattern):
        is_file = os.path.isfile(pattern) if files.is_local(pattern) else _is_object(pattern)
        return os.path.dirname(pattern) if is_file else pattern
    root = os.path.dirname(pattern)
    while _WILD.search(root) and not files.exists(root):
        root = os.path.dirname(root)
    return root


def _is_object(path: str) -> bool:
    return files.names(path) in ([], [os.path.basename(path)]) and files.stat(path).size > 0


@dataclass(frozen=True)
class Matches:
    pattern: str
    root: str
    found: list[files.FileInfo]
    skipped: dict[str, str]  # by path: why, or "" for what is too usual to mention

    @property
    def notes(self) -> list[str]:
        by_reason: dict[str, list[str]] = {}
        for path, why in self.skipped.items():
            by_reason.setdefault(why, []).append(path[len(self.root) :].lstrip("/"))
        return [
            f"Skipped {names[0]}{f' and {len(names) - 1} more' if len(names) > 1 else ''}: {why}."
            for why, names in by_reason.items()
            if why
        ]

    def nothing(self, shown: str | None = None) -> str:
        """Says that there are no data files, and what there is instead."""
        instead = " ".join(self.notes).removesuffix(".")
        near: list[str] = []
        with contextlib.suppress(PermissionError):  # the folders above need not be ours to list
            near = [] if instead or self.pattern.startswith("http") else _nearest(self.pattern)
        if near:
            instead = (
                f"The nearest that {'exist are' if near[1:] else 'exists is'} {', '.join(near)}"
            )
        return f"matches {shown or self.pattern}" + (f". {instead}" if instead else "")


def match(pattern: str, *, keep_sidecars: bool = False) -> Matches:
    """The data files that a path or pattern names, sorted. A folder stands for all below it."""
    every = {entry.path: entry for path in files.glob(pattern) for entry in files.walk(path)}
    root, skipped = root_of(pattern) if every else "", {}
    for path in sorted(every.keys() - {pattern}):
        why = not_data.reason(path[len(root) :], os.path.basename(pattern), keep_sidecars)
        if why is not None:
            skipped[path] = why
    return Matches(pattern, root, [every[p] for p in sorted(every) if p not in skipped], skipped)


def _nearest(pattern: str) -> list[str]:
    """Goes down the pattern, taking the closest name wherever the exact one is absent."""
    folder, parts = pattern, list[str]()
    while not files.exists(folder):
        folder, part = os.path.split(folder)
        parts.insert(0, part)
        if not part or folder.endswith(":"):
            return []
    near: list[str] = []
    for part in parts:
        names = {_bare(name): name for name in files.names(folder) if name[0] not in "._"}
        if not (closest := difflib.get_close_matches(_bare(part), names, 3, 0)):
            break
        near = [files.join(folder, names[each]) for each in closest]
        if closest[0] != _bare(part):
            break
        folder = near[0]
    return near


def _bare(name: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", name).lower()
