"""Finds declared columns among a file's own names, or in its path."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from urllib.parse import unquote

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources import limits
from pipeline_runtime.spec.read_options import ReadOptions

_SHOWN = 12
_SPACING = re.compile(r"[\s_\-\ufeff\u200b]+")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def plain(name: str) -> str:
    """A name without its case and spacing."""
    return _SPACING.sub("", _folded(name)).lstrip("#")


_LOOSER: tuple[Callable[[str], str], ...] = (str, str.strip, _folded, plain)


def candidates(declared: Iterable[str], found: Sequence[str]) -> dict[str, list[int]]:
    """Where each declared name is found. The strictest spelling wins, and takes the place."""
    places: dict[str, list[int]] = {}
    left, free = list(declared), dict(enumerate(found))
    for spelling in _LOOSER:
        if not left or not free:
            break
        index: dict[str, list[int]] = {}
        for at, name in free.items():
            index.setdefault(spelling(name), []).append(at)
        for name in left:
            if (key := spelling(name)) and key in index:
                places[name] = index.pop(key)
                for at in places[name]:
                    del free[at]
        left = [name for name in left if name not in places]
    return places


def folder_values(path: str) -> dict[str, str | None]:
    """The columns that Hive-style folders such as `country=FR/` give."""
    pairs = [part.split("=", 1) for part in path.split("/")[:-1] if "=" in part]
    return {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }


def from_path(read_options: ReadOptions, file: InputFile) -> dict[str, str | None]:
    values = folder_values(file.path)
    keys = list(values)
    return {
        name: values[keys[at[-1]]] for name, at in candidates(read_options.wanted, keys).items()
    }


def hold_to_limit(count: int, file: InputFile) -> None:
    if count > limits.COLUMNS:
        raise DataError(
            f"{file.name} has {count:,} columns, and the limit is {limits.COLUMNS:,}. "
            "Check `source.delimiter` and `source.format`."
        )


def locate(
    read_options: ReadOptions,
    found: Sequence[str],
    file: InputFile,
    place: str = "",
    hint: str = "",
) -> dict[str, int]:
    """The position of each wanted column. Those that the file's path gives may be absent."""
    hold_to_limit(len(found), file)
    places = candidates(read_options.columns, found)
    absent = [name for name in read_options.wanted if name not in (*places, *read_options.optional)]
    if absent := [name for name in absent if name not in from_path(read_options, file)]:
        taken = {at for each in places.values() for at in each}
        spare = [name[:60] for at, name in enumerate(found) if at not in taken]
        near = difflib.get_close_matches(absent[0], spare, 1)
        shown = ", ".join(repr(name[:60]) for name in found[:_SHOWN]) or "none"
        raise DataError(
            f"{file.name}{place}: no column {', '.join(map(repr, absent[:_SHOWN]))}. "
            + (f"Was it renamed to {near[0]!r}? " if near else "")
            + f"The file has {shown}{', ...' if len(found) > _SHOWN else ''}. "
            f"Fix the file or `columns`.{hint}"
        )
    for name in read_options.wanted:
        if len(places.get(name, ())) > 1:
            first, second = (at + 1 for at in places[name][:2])
            raise DataError(
                f"{file.name}{place}: columns {first} and {second} are both called {name!r}. "
                "Rename one in the file."
            )
    return {name: places[name][0] for name in read_options.wanted if name in places}


def suspects(read_options: ReadOptions, seen: Iterable[str]) -> list[str]:
    """For formats with no header: the absent columns that look renamed, not just missing."""
    keys = list(seen)
    places = candidates(read_options.columns, keys)
    absent = [name for name in read_options.wanted if name not in (*places, *read_options.optional)]
    taken = {at for each in places.values() for at in each}
    spare = {plain(key): key for at, key in enumerate(keys) if at not in taken}
    if not places:
        return absent if spare else []

    def is_near(name: str, key: str) -> bool:
        is_sibling = name.rstrip("0123456789") == key.rstrip("0123456789") != name
        alike = name in key or difflib.SequenceMatcher(None, name, key).ratio() >= 0.8
        return alike and len(name) > 2 and not is_sibling

    return [name for name in absent if any(is_near(plain(name), key) for key in spare)]


def refuse_absent(
    read_options: ReadOptions, absent: Sequence[str], found: Sequence[str], file: InputFile
) -> None:
    if absent:
        locate(read_options.model_copy(update={"wanted": tuple(absent)}), found, file)
