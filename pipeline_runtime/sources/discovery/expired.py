"""Old days whose raw data has expired. Their typed rows in the store are the only copy.

Without them, history would shrink and `refit_every` would refit each time that a file was removed.
They are found by their day, whichever spec or release read them.
"""

import datetime as dt
import functools
import re
from collections.abc import Iterable
from typing import Any

from pipeline_runtime.artifacts.partitions import InputFile, Partition, StoredRows
from pipeline_runtime.artifacts.rows import ROWS, RowsArtifact, plan_rows
from pipeline_runtime.errors import DataError
from pipeline_runtime.planning import reasons
from pipeline_runtime.sources.discovery.source_cache import SourceCache
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.store.documents import as_json

# Other changes of type need the raw text: an int has lost the zeros that a string would keep.
_WIDENINGS = {("int", "float"), ("list<int>", "list<float>")}
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


class ExpiredDays:
    """Of the spec's source, or of one of its dated tables."""

    def __init__(self, spec: Spec, table: str | None, source_cache: SourceCache) -> None:
        self._read_options, self._table, self._source_cache = (
            ReadOptions.of_partition(spec, table),
            table,
            source_cache,
        )

    def remember(self, found: dict[dt.date, Partition]) -> None:
        """A file may be rewritten, and only its last version may stand in for it."""
        for day, partition in found.items():
            if self._source_cache.recall(topic := self._topic(day)) != as_json(partition):
                self._source_cache.keep(topic, as_json(partition))

    def among(self, days: Iterable[dt.date]) -> dict[dt.date, Partition]:
        """Those of these days without raw data whose rows the store holds."""
        wanted = (day for day in days if day not in self._read_options.source.exclude)
        return {day: found for day in wanted if (found := self._expired(day))}

    def stand_in(self, partition: Partition, key: str | None = None) -> Partition | None:
        """A partition whose files have gone, as it is read from the store, under any key."""
        store = self._source_cache.store
        renamed = partition.model_copy(update={"key": key or partition.key})
        if store and store.has(plan_rows(self._read_options, renamed)):
            return renamed
        if not (store and (rows := self._nearest(partition))):
            return None
        stored = StoredRows(store=store.root, rows=rows.fingerprint, lacking=self._lacking(rows))
        return renamed.model_copy(update={"stored": stored})

    def rows_of(self, partition: Partition) -> str | None:
        """The rows that would stand in for these files."""
        return rows.fingerprint if (rows := self._nearest(partition)) else None

    def needed_from(self, first: dt.date) -> list[str]:
        """The rows that would stand in for each day from `first` on, and for the one before."""
        days = self.stored_days
        days = [day for day in days if day < first][-1:] + [day for day in days if day >= first]
        found = (self._nearest(self._last_read(self._last_seen(day))) for day in days)
        return [rows.fingerprint for rows in found if rows]

    @property
    def stored_days(self) -> list[dt.date]:
        keys = (key.removeprefix(f"{self._table}/") for key in self._read_from_raw)
        return sorted(dt.date.fromisoformat(key) for key in keys if _DAY.fullmatch(key))

    def require(self, partition: Partition, columns: Iterable[str], user: str, fix: str) -> None:
        """Refuse a day that lacks one of the columns which `user` needs."""
        accepted = self._read_options.source.missing_in_expired_days
        lacking = sorted(set(partition.lacking).intersection(columns).difference(accepted))
        if not lacking:
            return
        key = f"tables.{self._table}.source" if self._table else "source"
        name, wanted = lacking[0], self._read_options.columns[lacking[0]].type
        assert partition.stored and self._source_cache.store
        was = self._source_cache.store.get(ROWS, partition.stored.rows).recipe.columns.get(name)
        how = f"with {name!r} as {was['type']}, not {wanted}" if was else f"without {name!r}"
        raise DataError(
            f"The raw data of {partition.key} has expired, and its rows were stored {how}. "
            f"{user} needs that column. Restore the raw data, or {fix}. To take the column as "
            f"missing in such days, add it to `{key}.missing_in_expired_days`."
        )

    def _topic(self, day: dt.date) -> list[str | None]:
        return ["partition", self._table, str(day)]

    def _last_seen(self, day: dt.date) -> Partition:
        if known := self._source_cache.recall(self._topic(day)):
            return Partition.model_validate(known)
        key = f"{self._table}/{day}" if self._table else str(day)
        return Partition(key=key, date=day, table=self._table, files=())

    def _expired(self, day: dt.date) -> Partition | None:
        store, seen = self._source_cache.store, self._last_seen(day)
        # Most absent days never had data, and are not worth a look at every manifest.
        if not (
            store
            and (seen.files or reasons.last_recipe(store, plan_rows(self._read_options, seen)))
        ):
            return None
        return self.stand_in(seen) or self.stand_in(self._last_read(seen))

    def _last_read(self, seen: Partition) -> Partition:
        """The version that was last seen or, if no run has read that, the last that one did."""
        if self._nearest(seen) or seen.key not in self._read_from_raw:
            return seen
        newest = max(self._read_from_raw[seen.key], key=lambda rows: rows.manifest.created)
        files = tuple(
            InputFile(path=name, name=name, size=0, digest=digest, is_referenced_image=is_image)
            for is_image, named in ((False, newest.recipe.files), (True, newest.recipe.images))
            for name, digest in sorted(named.items())
        )
        return seen.model_copy(update={"files": files})

    @functools.cached_property
    def _read_from_raw(self) -> dict[str, list[RowsArtifact]]:
        """By the partition's key."""
        found: dict[str, list[RowsArtifact]] = {}
        for rows in self._source_cache.store.artifacts(ROWS) if self._source_cache.store else ():
            table = rows.recipe.partition.rpartition("/")[0] or None
            if table == self._table and not rows.recipe.stored:
                found.setdefault(rows.recipe.partition, []).append(rows)
        return found

    def _nearest(self, partition: Partition) -> RowsArtifact | None:
        """Of the readings of these very files, the one that is most like today's."""
        today = ROWS.recipe_of(plan_rows(self._read_options, partition))

        def nearness(rows: RowsArtifact) -> tuple[Any, ...]:
            return (
                -len(self._lacking(rows)),
                (rows.recipe.source, rows.recipe.timezone) == (today.source, today.timezone),
                rows.manifest.recipe["algorithm"],
                rows.recipe.columns == today.columns,
                rows.manifest.created,
            )

        stored = self._read_from_raw.get(partition.key, [])
        of_these = (
            rows
            for rows in stored
            if (rows.recipe.files, rows.recipe.images) == (today.files, today.images)
        )
        return max(of_these, key=nearness, default=None)

    def _lacking(self, rows: RowsArtifact) -> tuple[str, ...]:
        stored = {name: column["type"] for name, column in rows.recipe.columns.items()}
        return tuple(
            name
            for name, column in sorted(self._read_options.columns.items())
            if stored.get(name) != column.type and (stored.get(name), column.type) not in _WIDENINGS
        )
