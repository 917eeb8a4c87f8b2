"""Puts a draft together: the source, the columns, the split, the features and the label."""

import datetime as dt
import os
import re
from dataclasses import dataclass, field

from pipeline_runtime.cli.init import databases, encodings, origin, sampling
from pipeline_runtime.cli.init.table import FIXED_KEY, Table, holdouts
from pipeline_runtime.cli.init.writing import comment, line
from pipeline_runtime.errors import DataError, HeadraceError, SpecError
from pipeline_runtime.sources.formats import readers
from pipeline_runtime.spec.loader import parse_spec
from pipeline_runtime.spec.source import Source
from pipeline_runtime.store import files


@dataclass
class Draft:
    text: str = ""
    date: dt.date | None = None  # the last day that has data
    warnings: list[str] = field(default_factory=list)


def suggested_name(path: str) -> str:
    """A pipeline's name, from the last part of the path that says anything."""
    path = path.split("?")[0].rsplit("@", 1)[-1] if "://" in path else os.path.abspath(path)
    for part in reversed(path.split("/")):
        stem = re.sub(r"\W+", "_", re.sub(r"\{.*\}", "", part).split(".")[0]).strip("_")
        if re.search(r"[^\W\d_]", stem) and stem.lower() not in ("data", "raw", "by_day", "daily"):
            return stem
    return "pipeline"


def _from(folder: str, path: str) -> str:
    """A path as the spec should hold it: relative, unless the two are far apart."""
    if not files.is_local(path):
        return path
    relative = os.path.relpath(path, folder)
    return (
        path
        if relative.startswith("../../../") or os.path.commonpath([folder, path]) == "/"
        else relative
    )


def draft(
    path: str,
    label: str | None,
    spec_path: str,
    name: str,
    query: str | None = None,
    encoding: str | None = None,
) -> Draft:
    folder, result = os.path.dirname(spec_path), Draft()
    if database := databases.find(path, query):
        found, source = database.origin, database.source
        head = [line("url", database.written_url(lambda each: _from(folder, each)), depth=1)]
        head.append(line("query", source.query, "use :start and :end to read a day at a time", 1))
    else:
        found = origin.find(path)
        source = Source.model_validate({"path": found.path, "format": found.format})
        head = [line("path", _from(folder, found.path), depth=1)]
        if found.format == "images" or readers.by_name(found.path) != found.format:
            head.append(line("format", found.format, depth=1))
        if found.format in ("csv", "jsonl"):
            source, lines = _with_encoding(source, found, encoding, result)
            head += lines
    result.warnings += found.notes + (database.notes if database else [])
    held_out = {split: _from(folder, each) for split, each in found.held_out.items()}
    if found.format == "images":
        body = _image_folder(found, held_out)
    elif label is None:
        raise SpecError("Name the column to predict, as in --label price.")
    else:
        try:
            sample = sampling.take(source, folder, found.files, found.format, label)
        except HeadraceError as error:
            if source.encoding and not encoding:
                error.add_note(result.warnings[0])
            raise
        table = Table(sample, found, held_out)
        body, result.date = table.lines(), max(found.days, default=None)
        result.warnings += table.warnings
    intro = comment("Drafted by `headrace init` from a sample. Check it with `headrace preview`.")
    lines = [intro, "version: 1", line("name", name), "source:", *head, *body]
    result.text = "\n".join(lines) + "\n"
    if not (database and database.notes):  # the variable that it names may not be set yet
        parse_spec(result.text, spec_path)
    return result


def _with_encoding(
    source: Source, found: origin.Origin, given: str | None, result: Draft
) -> tuple[Source, list[str]]:
    """The source with the encoding of its text, and the line that says so."""
    sample = encodings.sample(sampling.spread(found.files, sampling.MOST_FILES))
    if not (encoding := given or encodings.guess(sample)):
        return source, []
    try:
        source = Source.model_validate({**source.model_dump(), "encoding": encoding})
    except ValueError:
        raise SpecError(f"--encoding {encoding!r} is unknown. Use a name such as cp1252.") from None
    words = encodings.words(sample, encoding)
    if not given:
        result.warnings.append(
            f"The text is not UTF-8, and looks like {encoding}{words and f': {words}'}. If that "
            "reads wrong, run again with --encoding."
        )
    why = [] if given else ["a guess"]
    return source, [
        line("encoding", encoding, ", ".join([*why, f"as in {words}"] if words else why), 1)
    ]


def _image_folder(found: origin.Origin, held_out: dict[str, str]) -> list[str]:
    classes = {os.path.dirname(file.path) for file in found.files}
    if len(classes) < 2:
        raise DataError(
            "The images are all in one folder. Put each class in a folder of its own, or give a "
            "table that has their paths and labels."
        )
    return [
        "columns:",
        line("image", "image", depth=1),
        line("label", "string", f"the name of the file's folder: {len(classes)} classes", 1),
        *holdouts(held_out, {"fraction": 0.15}, {"fraction": 0.15}),
        *([line("key", ["image"], FIXED_KEY, 1)] if len(held_out) < 2 else []),
        "features:",
        line("image", {"op": "image", "size": [96, 96]}, "height and width, after resizing", 1),
        line("label", {"column": "label", "task": "multiclass"}),
        line("model", {"kind": "cnn"}),
    ]
