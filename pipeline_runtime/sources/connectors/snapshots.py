"""What tables with a log share: one pinned snapshot, cut into days that are known by their rows.

A table's rows have no order, and a compaction moves them between files. So a day's digest ignores
both, and its rows are read in the order of their hashes. They then always give the same artifact.
"""

import contextlib
import datetime as dt
import functools
import re
import tempfile
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import pyarrow as pa

from pipeline_runtime.artifacts.partitions import UNDATED, InputFile, Partition, Selection
from pipeline_runtime.errors import DataError, HeadraceError, SpecError
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.secrets import redact
from pipeline_runtime.sources import days
from pipeline_runtime.sources.connectors import Connector, Day, partition_of, shuffle
from pipeline_runtime.sources.days import Tally
from pipeline_runtime.sources.formats import columnar
from pipeline_runtime.sources.parsing.conventions import Conventions
from pipeline_runtime.sources.parsing.outcome import whole
from pipeline_runtime.sources.pieces import RawBatch, Span, numbered
from pipeline_runtime.sources.scans import Scan
from pipeline_runtime.spec.dates import day_bounds
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.store.documents import as_json
from pipeline_runtime.store.fingerprint import digest

# A column, an operator (>=, <, <= or IS NULL) and a value. A row must meet all of a list of them.
Condition = tuple[str, str, Any]
# (n, count): of the files that a scan would read, in order, every count-th from the n-th on.
Share = tuple[int, int]
ALL = (0, 1)
_BYTES_PER_SHARE = 32 << 20  # of a table's files
# A fixed size for each cell makes the estimate depend on the rows, not on how they are stored.
_CELL_BYTES = 16
_BATCH_BYTES = 16 << 20
_UNSUPPORTED = re.compile(r"not yet support|unsupported|reader (feature|version)", re.IGNORECASE)


class Snapshot:
    """One version of a table, through the table's own library."""

    title: ClassVar[str]
    pin: str  # opens this same version again
    schema: pa.Schema

    @abstractmethod
    def __init__(self, read_options: ReadOptions, pin: str = "") -> None:
        """The latest version, unless `pin` is given."""

    @abstractmethod
    def files(self, where: Sequence[Condition]) -> list[str]:
        """All that decides the rows: each file that may hold some, with the deletes on it."""

    @abstractmethod
    def sizes(self, where: Sequence[Condition]) -> list[int]:
        """The bytes of each file that may hold rows. Files that must be read together are one."""

    @abstractmethod
    def scan(
        self, columns: list[str], where: Sequence[Condition], share: Share = ALL
    ) -> Iterator[pa.RecordBatch]: ...

    def shares(self, where: Sequence[Condition]) -> dict[Share, int]:
        """A scan's shares for several workers, each with about its size."""
        sizes = self.sizes(where)
        count = min(len(sizes), sum(sizes) // _BYTES_PER_SHARE + 1)
        return {(n, count): sum(sizes) // count for n in range(count)}

    @classmethod
    @contextlib.contextmanager
    def opened(
        cls, read_options: ReadOptions, pin: str = "", kept: Self | None = None
    ) -> Iterator[Self]:
        """Gives the library's errors, which have no common class, as ours."""
        try:
            yield kept or cls(read_options, pin)
        except HeadraceError:
            raise
        except ModuleNotFoundError as error:
            raise SpecError(
                f"Can't open {cls.title} tables ({error}). Install Headrace's "
                f"`{read_options.source.kind}` extra."
            ) from None
        except Exception as error:
            cause = redact(f"{type(error).__name__}: {error}".strip().split("\n")[0])[:400]
            if _UNSUPPORTED.search(cause):
                raise DataError(
                    f"The {cls.title} table uses what its library can't read ({cause}). Rewrite "
                    "the table without it, or query it with `source.url`."
                ) from None
            raise HeadraceError(
                f"Can't read the {cls.title} table ({cause}). Check `source` and the credentials. "
                "If old files were just removed from the table, run again."
            ) from None


def table_file(
    read_options: ReadOptions, rows: Selection, size: int = 0, digest: str = ""
) -> InputFile:
    """What stands for a day's rows where other sources have a file."""
    path = f"{read_options.source.kind}:{rows.day or UNDATED}"
    name = f"table on {rows.day}" if rows.day else "table"
    return InputFile(path=path, name=name, size=size, digest=digest, selection=rows)


def _scan(
    table: Snapshot, read_options: ReadOptions, where: Sequence[Condition], share: Share = ALL
) -> Iterator[RawBatch]:
    paths = columnar.locate(read_options, table.schema, table_file(read_options, Selection()))
    batches = table.scan(list(dict.fromkeys(path[0] for path in paths.values())), where, share)
    return columnar.raws(_gathered(batches), paths, 16 * _BATCH_BYTES)


def _gathered(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Libraries give small batches, and each one has a fixed cost."""
    held: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        if held and (size > _BATCH_BYTES or batch.schema != held[0].schema):
            yield pa.concat_batches(held)
            held, size = [], 0
        held.append(batch)
        size += batch.get_total_buffer_size()
    if held:
        yield pa.concat_batches(held)


def _date_field(table: Snapshot, read_options: ReadOptions) -> Any:
    alone, file = days.dates_alone(read_options), table_file(read_options, Selection())
    (path,) = columnar.locate(alone, table.schema, file).values()
    if path[1:]:
        raise SpecError("A table's `source.date_column` can't be inside a struct. Name another.")
    return table.schema.field(path[0])


def _where(table: Snapshot, read_options: ReadOptions, rows: Selection) -> list[Condition]:
    """Narrows a scan to about the day's rows, so that the library can skip most files."""
    if not rows.day:
        return []
    field = _date_field(table, read_options)
    if rows.values:
        return [(field.name, ">=", rows.values[0]), (field.name, "<=", rows.values[1])]
    bounds: Any = day_bounds(rows.day, read_options.timezone)
    if pa.types.is_date(field.type):
        bounds = [each.date() for each in bounds]
    elif field.type.tz:
        bounds = [each.astimezone(dt.UTC) for each in bounds]
    else:
        bounds = [each.replace(tzinfo=None) for each in bounds]
    return [(field.name, ">=", bounds[0]), (field.name, "<", bounds[1])]


def _days_of(table: Snapshot, read_options: ReadOptions) -> Any:
    """A function that gives the days of a Raw's rows."""
    alone, file = days.dates_alone(read_options), table_file(read_options, Selection())
    conventions = Conventions(alone, lambda as_text: _scan(table, as_text, []))
    return lambda raw: days.days_of(read_options, conventions, raw, file)[0]


def _rows(
    table: Snapshot, read_options: ReadOptions, rows: Selection, share: Share = ALL
) -> Iterator[RawBatch]:
    wanted = tuple(dict.fromkeys((*read_options.wanted, *rows.columns)))
    read_options = read_options.model_copy(update={"wanted": wanted})
    if not rows.day:
        yield from _scan(table, read_options, [], share)
        return
    days_of = _days_of(table, read_options)
    for raw in _scan(
        table, days.with_dates(read_options), _where(table, read_options, rows), share
    ):
        if (kept := days_of(raw) == rows.day.toordinal()).any():
            yield days.rows_where(raw, kept)


def _tally(
    library: type[Snapshot], read_options: ReadOptions, rows: Selection, share: Share
) -> Tally:
    with library.opened(read_options, rows.snapshot) as table:
        raws = _rows(table, read_options, rows, share)
        return sum((Tally.of(shuffle.hashes_of(raw, rows)) for raw in raws), Tally())


def _spill(
    library: type[Snapshot], read_options: ReadOptions, file: InputFile, share: Share, folder: str
) -> list[shuffle.Spill]:
    assert file.selection
    with library.opened(read_options, file.selection.snapshot) as table:
        return list(shuffle.spill(_rows(table, read_options, file.selection, share), file, folder))


def _has_nulls(library: type[Snapshot], read_options: ReadOptions, pin: str, name: str) -> bool:
    with library.opened(read_options, pin) as table:
        return any(batch.num_rows for batch in table.scan([name], [(name, "IS NULL", None)]))


class _Survey(Frozen):
    """Of a date column that the library can't compare with a day, or that has gaps."""

    days: dict[str, tuple[str, str] | tuple[int, int]] = {}  # noqa: RUF012  least and greatest values
    read: int = 0
    dayless: int = 0

    def __add__(self, other: "_Survey") -> "_Survey":
        both: dict[str, Any] = dict(self.days)
        for day, values in other.days.items():
            seen = [*values, *both.get(day, ())]
            both[day] = min(seen), max(seen)
        return _Survey(days=both, read=self.read + other.read, dayless=self.dayless + other.dayless)


def _survey(library: type[Snapshot], read_options: ReadOptions, pin: str, share: Share) -> _Survey:
    name, found = str(read_options.source.date_column), _Survey()
    with library.opened(read_options, pin) as table:
        days_of = _days_of(table, read_options)
        for raw in _scan(table, days.dates_alone(read_options), [], share):
            values, counts = whole(raw.columns[name]).value_counts().flatten()
            ordinals = days_of(RawBatch({name: values}, numbered(1, len(values))))
            values = values.cast(pa.string()) if pa.types.is_temporal(values.type) else values
            each = pa.table({"day": ordinals, "value": values}).filter(ordinals > 0)
            by_day = {
                str(dt.date.fromordinal(row["day"])): tuple(row["value_min_max"].values())
                for row in each.group_by("day").aggregate([("value", "min_max")]).to_pylist()
            }
            dayless = int(counts.to_numpy()[ordinals == 0].sum())
            found += _Survey(days=by_day, read=len(raw.lines), dayless=dayless)
    return found


class Table(Connector):
    library: ClassVar[type[Snapshot]]
    _pinned: Snapshot | None = None

    @contextlib.contextmanager
    def _table(self) -> Iterator[Snapshot]:
        """The first snapshot that this connector saw, so that all its days are of one version."""
        with self.library.opened(self.read_options, kept=self._pinned) as self._pinned:
            yield self._pinned

    def _topic(self, *parts: object) -> list[object]:
        return [
            self.source.kind,
            self.source.path,
            self.source.table,
            self.source.date_column,
            *parts,
        ]

    def _key(self, table: Snapshot, where: Sequence[Condition]) -> str:
        """Equal keys mean equal rows, without reading any."""
        settings = self.read_options.model_dump(mode="json", exclude_defaults=True)
        return digest([sorted(table.files(where)), str(table.schema), repr(where), settings])

    @functools.cached_property
    def _survey(self) -> _Survey:
        """From one pass over the date column."""
        with self._table() as table:
            key = self._key(table, [])
            if known := self.source_cache.recall(self._topic("days")).get(key):
                return _Survey.model_validate(known)
            scans = [
                Scan(_survey, (self.library, self.read_options, table.pin, share), size)
                for share, size in table.shares([]).items()
            ]
        found = sum(self.source_cache.scanner.run(scans, _Survey), _Survey())
        self.source_cache.keep(self._topic("days"), {key: as_json(found)})
        return found

    def _is_typed(self, table: Snapshot) -> bool:
        """Whether the library itself can compare the date column with a day."""
        kind = _date_field(table, self.read_options).type
        if pa.types.is_temporal(kind) or pa.types.is_integer(kind) or "string" in str(kind):
            return bool(pa.types.is_temporal(kind))
        raise SpecError(f"`source.date_column` is stored as {kind}. Name a date or a timestamp.")

    def _selection(self, table: Snapshot, day: Day) -> Selection | None:
        rows = Selection(
            day=day, snapshot=table.pin, columns=tuple(sorted(self.read_options.wanted))
        )
        if not day or self._is_typed(table):
            return rows
        values = self._survey.days.get(str(day))
        return rows.model_copy(update={"values": values}) if values else None

    def _notes(self, table: Snapshot) -> list[str]:
        if not self.source.is_dated:
            return []
        if self._is_typed(table):
            name = _date_field(table, self.read_options).name
            size = sum(table.sizes([(name, "IS NULL", None)]))  # the log rules most files out
            scans = [Scan(_has_nulls, (self.library, self.read_options, table.pin, name), size)]
            if not (size and any(self.source_cache.scanner.run(scans, bool))):
                return []
        count, read = self._survey.dayless, self._survey.read
        return [days.dayless_note(self.read_options, "the table", count, read, "")] if count else []

    def find(self, days: Sequence[Day]) -> list[Partition | None]:
        with self._table() as table:
            notes, known = self._notes(table), self.source_cache.recall(self._topic())
            selected = {day: rows for day in days if (rows := self._selection(table, day))}
            keys, scans = {}, []
            for day, rows in selected.items():
                where = _where(table, self.read_options, rows)
                if (key := self._key(table, where)) != known.get(str(day), [None])[0]:
                    keys[day], about = key, (self.library, self.read_options, rows)
                    shares = table.shares(where).items()
                    scans.append([Scan(_tally, (*about, share), size) for share, size in shares])
        tallies = self.source_cache.scanner.run_groups(scans, Tally)
        for (day, key), each in zip(keys.items(), tallies, strict=True):
            tally = sum(each, Tally())
            known[str(day)] = [key, tally.rows, tally.digest]
        if keys:
            self.source_cache.keep(self._topic(), known)
        found = {}
        for day, rows in selected.items():
            _, count, own = known[str(day)]
            file = table_file(self.read_options, rows, count * len(rows.columns) * _CELL_BYTES, own)
            found[day] = partition_of(day, [file], notes) if count else None
        return [found.get(day) for day in days]

    def spills(self, file: InputFile, folder: str) -> list[Scan]:
        if not (file.selection and shuffle.ranges(file) > 1):
            return []
        with self.library.opened(self.read_options, file.selection.snapshot) as table:
            shares = table.shares(_where(table, self.read_options, file.selection))
        about = (self.library, self.read_options, file)
        return [Scan(_spill, (*about, share, folder), size) for share, size in shares.items()]

    def lacks(self, day: dt.date) -> str | None:
        with self._table() as table:
            rows = self._selection(table, self.own(day))
            if rows and any(len(raw.lines) for raw in _rows(table, self.read_options, rows)):
                return None
        return (
            f"the table has no rows for {day}" if self.source.is_dated else "the table has no rows"
        )

    def peek(self, day: Day) -> Partition:
        if self.source.is_dated and not day:
            day = max(map(dt.date.fromisoformat, self._survey.days), default=dt.date.today())
        with self._table() as table:
            rows = self._selection(table, self.own(day))
            found = [table_file(self.read_options, rows)] if rows else []
            return partition_of(self.own(day), found, self._notes(table))

    @classmethod
    def column_names(cls, read_options: ReadOptions, span: Span) -> list[str]:
        with cls.library.opened(read_options) as table:
            return columnar.column_names(table.schema)

    @classmethod
    def read(cls, read_options: ReadOptions, span: Span) -> Iterator[RawBatch]:
        """A file that has no digest is only glanced at, so its rows come in any order."""
        file, rows = span.file, span.file.selection or Selection()
        if span.segments:
            yield from shuffle.read(span.segments, span.line)
        elif file.digest:
            with tempfile.TemporaryDirectory(prefix="headrace-") as folder:
                spills = _spill(cls.library, read_options, file, ALL, folder)
                for piece in shuffle.pieces(spills, file, read_options.source.kind):
                    yield from shuffle.read(piece.segments, piece.line)
        else:
            with cls.library.opened(read_options, rows.snapshot) as table:
                first = 1
                for raw in _rows(table, read_options, rows):
                    yield replace(raw, lines=numbered(first, len(raw.lines)))
                    first += len(raw.lines)
