"""Takes rows from across a source's files and days, as the files hold them."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.cli.init import headers
from pipeline_runtime.errors import DataError, SpecError
from pipeline_runtime.sources.formats import readers
from pipeline_runtime.sources.formats.delimited import escapes
from pipeline_runtime.sources.parsing import lists, names
from pipeline_runtime.sources.parsing.arrow_types import is_opaque, type_name
from pipeline_runtime.sources.parsing.outcome import whole
from pipeline_runtime.sources.pieces import Dots, Span
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.spec.source import Source

T = TypeVar("T")

MOST_FILES = 24
_SAMPLE_BYTES = 24 << 20
_PLACES_IN_A_FILE = 12
_LARGEST_CUT = 2 << 30  # cutting reads the whole file, so only the start of a larger one is sampled


@dataclass
class Sample:
    label: str
    columns: dict[str, Any]
    settings: dict[str, Any] = field(default_factory=dict)  # keys of `source`
    left_out: dict[str, str] = field(default_factory=dict)  # why, by column
    dots: Dots = "decimal"
    origins: list[tuple[InputFile, int]] = field(default_factory=list)  # of runs of rows
    encoding: str | None = None


def spread(items: Sequence[T], count: int) -> list[T]:
    """Evenly spaced items, with the first and the last."""
    if len(items) <= count:
        return list(items)
    return [items[round(at * (len(items) - 1) / (count - 1))] for at in range(count)]


def _label_among(label: str, found: Sequence[str], has_header: bool) -> str:
    if places := names.candidates([label], found):
        return found[places[label][0]]
    near = difflib.get_close_matches(label, found, 1)
    advice = f" Did you mean {near[0]!r}?" if near and has_header else ""
    intro = "The data has" if has_header else "The file has no header, so its columns are called"
    shown = ", ".join(name[:60] for name in spread(list(filter(None, found)), 40))
    raise SpecError(f"--label {label!r} is not a column.{advice} {intro}: {shown}.")


def _spans(read_options: ReadOptions, file: InputFile, kind: str, share: int) -> Iterator[Span]:
    module = readers.module(kind)
    if share < file.size < _LARGEST_CUT and hasattr(module, "cut"):
        size = max(share // _PLACES_IN_A_FILE, 1 << 18)
        spans = module.cut(read_options, Span(file, chunk_bytes=size))
        if len(spans) > 1:
            for span in spread(spans, max(2, share // size)):
                yield Span(file, span.start, span.end, span.line, size)
            return
    yield Span(file, chunk_bytes=share)


def _joined(parts: list[Any]) -> Any:
    """One array. Where files disagree on a column's type, it becomes text."""
    parts = [whole(part) for part in parts]
    kinds = {part.type for part in parts if part.null_count < len(part)} or {pa.string()}
    if len(kinds) > 1:
        if listed := [kind for kind in kinds if lists.is_list(kind)]:
            kind = pa.list_(pa.string()) if len(listed) > 1 else listed[0]
            return _joined(
                [p.cast(kind) if lists.is_list(p.type) else pa.nulls(len(p)) for p in parts]
            )
        parts = [p if p.type == pa.binary() else p.cast(pa.string()) for p in parts]
        kinds = {pa.binary()}
    kind = kinds.pop()
    return pa.concat_arrays(
        [p.cast(kind) if p.null_count < len(p) else pa.nulls(len(p), kind) for p in parts]
    )


def _unwrapped(column: Any) -> Any:
    """An Example holds every value in a list."""
    if not lists.is_list(column.type) or (lists.lengths_of(column) > 1).any():
        return column
    return lists.sole_items(column)


def take(
    source: Source,
    folder: str,
    found: Sequence[InputFile],
    kind: str,
    label: str,
    is_label: bool = True,
) -> Sample:
    """Unless it `is_label`, that name only helps to find the header."""
    module, text = readers.module(kind), Column(type="string")
    chosen = spread([file for file in found if file.size] or found, MOST_FILES)
    read_options = ReadOptions(source=source, columns={label: text}, folder=folder)
    has_header, per_file, settings = True, [], {}
    delimiters: set[str] = set()
    for file in chosen:
        if kind == "csv":
            delimiter, (own, has_header) = headers.of_text(file, label, source.encoding)
            delimiters.add(delimiter)
        elif kind == "excel":
            sheets = module.first_rows(read_options, Span(file))
            sheet, (own, has_header) = headers.of_sheets(file, sheets, label)
            settings = {"sheet": sheet} if sum(map(bool, sheets.values())) > 1 else {}
        else:
            own = module.column_names(read_options, Span(file))
        per_file.append([*own, *(key for key in _path_columns(file, source) if key not in own)])
    every = list(dict.fromkeys(name for own in reversed(per_file) for name in own if name))
    if not every:
        raise DataError(f"{chosen[0].name} has no rows. Give data that has some.")
    label = _label_among(label, every, has_header) if is_label else ""
    sample = Sample(label, {}, settings, encoding=source.encoding)
    for own in per_file:
        places = names.candidates(every, own)
        twice = [name for name, count in Counter(own).items() if name and count > 1]
        sample.left_out |= dict.fromkeys(twice, "two columns have this name")
        if kind not in ("jsonl", "tfrecord"):
            absent = [name for name in every if name not in places]
            sample.left_out |= dict.fromkeys(absent, "some files lack it")
    if why := sample.left_out.get(sample.label):
        raise DataError(f"{sample.label!r} can't be the label: {why}. Give files of one kind.")
    if len(delimiters) == 1 and (delimiters != {","} or not has_header):
        sample.settings["delimiter"] = delimiters.pop()
    if not has_header:
        sample.settings["header"] = False
    # As a list, a column takes any number of values, in the formats that can hold several.
    holder = Column(type="list<string>") if kind == "tfrecord" else text
    kept = {name: holder for name in every if name not in sample.left_out}
    if kind == "jsonl":
        listed = module.list_names(read_options, Span(chosen[-1]))
        kept |= {name: Column(type="list<string>") for name in kept if name in listed}
    read_options = ReadOptions(source=source, columns=kept, folder=folder)
    try:
        _fill(sample, read_options.with_source(**sample.settings), chosen, kind)
    except escapes.UndeclaredEscapes:
        sample.settings["escape"], sample.origins = "backslash", []
        _fill(sample, read_options.with_source(**sample.settings), chosen, kind)
    return sample


def _path_columns(file: InputFile, source: Source) -> list[str]:
    """Hive-style folders below the path that was given, but for those that hold the day."""
    dated = re.findall(r"([^/=]+)=(?:\{date|%)", source.path or "")
    return [
        key for key in names.folder_values(file.path) if f"{key}=" in file.name and key not in dated
    ]


def _fill(
    sample: Sample, read_options: ReadOptions, chosen: Sequence[InputFile], kind: str
) -> None:
    parts: dict[str, list[Any]] = {name: [] for name in read_options.columns}
    share = _SAMPLE_BYTES // len(chosen)
    for file in chosen:
        in_path = names.from_path(read_options, file)
        for span in _spans(read_options, file, kind, share):
            chunks = 2 if kind in ("csv", "parquet") else 100
            for raw in _within(islice(readers.module(kind).read(read_options, span), chunks), span):
                kept = ~np.isin(raw.lines, [line for line, _, _ in raw.rejects])
                for name, each in parts.items():
                    constant = pa.repeat(pa.scalar(in_path.get(name), pa.string()), len(raw.lines))
                    each.append(raw.columns.get(name, constant).filter(kept))
                sample.origins.append((file, int(kept.sum())))
                sample.dots = max(sample.dots, raw.dots)
    if not sum(rows for _, rows in sample.origins):
        raise DataError(f"{chosen[0].name} has no rows. Give data that has some.")
    for name, each in parts.items():
        if unknown := [part.type for part in each if is_opaque(part.type)]:
            sample.left_out[name] = f"Headrace has no type for {type_name(unknown[0])}"
            continue
        try:
            column = _joined(each)
        except pa.ArrowException:
            sample.left_out[name] = "its type differs from file to file"
            continue
        sample.columns[name] = _unwrapped(column) if kind == "tfrecord" else column


def _within(chunks: Iterator[Any], span: Span) -> Iterator[Any]:
    size = 0
    for raw in chunks:
        yield raw
        size += sum(column.nbytes for column in raw.columns.values())
        if size >= span.chunk_bytes:
            return
