"""`summary`: the part that each row of a partition falls into, and each part's statistics."""

import datetime as dt
from collections.abc import Iterable
from typing import Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field

from pipeline_runtime.artifacts.partitions import UNDATED, Partition
from pipeline_runtime.artifacts.rows import RejectedRow
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.enrichment import Enrichment
from pipeline_runtime.spec.features import Statistic
from pipeline_runtime.spec.label import Label
from pipeline_runtime.spec.split import SPLITS, Holdout, Role, SplitName
from pipeline_runtime.store.fingerprint import ArtifactRef, Kind, Recipe
from pipeline_runtime.store.store import Artifact

REJECTS = "rejects.jsonl"
_NEEDS = "what features need"


class RowRule(Frozen):
    """Holds out a share of rows by hash, or the rows from a time on."""

    fraction: float = 0
    column: str | None = None
    start: dt.datetime | None = None
    latest: float = 0  # a share of the rows. Their times then give `start`


class RowSplit(Frozen):
    """How a partition's rows fall into parts. A day's role is not here: it moves every night."""

    key: tuple[str, ...] = ()
    is_default: bool = False  # the spec gave no key, so `key` only keeps copies of a row together
    validation: RowRule = RowRule()
    test: RowRule = RowRule()
    whole: SplitName | None = None  # if the spec gives a split a path, all its rows go there


class SummaryRecipe(Recipe):
    rows: str = Field(title="its typed rows")
    enriched: str | None = Field(default=None, title="its made columns")
    # Set for an undated source with made columns. It names the summary without those columns,
    # which the source's next version is compared with.
    checked: str | None = Field(default=None, title="what the checks need")
    # Set where rows could repeat another partition's. These columns may hold only the date of
    # delivery, so a second delivery of the same rows may differ in them.
    dating: tuple[str, ...] | None = Field(default=None, title="what the checks need")
    # Whether to look for two files with the same rows, which a history would count twice.
    compares_files: bool = Field(default=False, title="what the checks need")
    label: Label | None = Field(title="label.{}")  # None before it has been found in its table
    rules: Enrichment | None = Field(default=None, title="`{}`")  # for `where` and `time`
    day: dt.date | None = None  # given where a row's time must be near it
    # For an undated source: the last day whose labels are complete. Later rows are immature.
    labelled_until: dt.date | None = Field(default=None, title="the date")
    negatives: float = Field(default=1, title="sample.negatives")
    split: RowSplit = Field(title="split.{}")
    numbers: tuple[str, ...] = Field(title=_NEEDS)  # these get moments and a quantile sketch
    categories: tuple[str, ...] = Field(title=_NEEDS)  # their commonest values
    vocabularies: tuple[str, ...] = Field(title=_NEEDS)  # exact counts of every training token
    others: tuple[str, ...] = Field(title=_NEEDS)  # a count of missing values alone

    def made_from(self) -> Iterable[str]:
        return filter(None, [self.rows, self.enriched, self.checked])


class RowCounts(Frozen):
    """Where rows went. The other counts add up to `read`."""

    read: int = 0
    rejected: int = 0
    filtered: int = 0
    unlabelled: int = 0
    immature: int = 0
    sampled_out: int = 0
    gap: int = Field(default=0, exclude_if=lambda rows: not rows)  # see `Role`
    train: int = 0
    validation: int = 0
    test: int = 0

    @property
    def labelled(self) -> int:
        return self.sampled_out + self.gap + self.train + self.validation + self.test

    def under(self, role: Role | Literal["immature"]) -> Self:
        """The counts of a partition that has this role. A held-out one is held out whole."""
        if role == "train":
            return self
        parts = [*SPLITS, "sampled_out", "gap"]
        if role == "immature":
            parts.append("unlabelled")
        whole = sum(getattr(self, part) for part in parts)
        return self.model_copy(update={**dict.fromkeys(parts, 0), role: whole})

    @classmethod
    def total(cls, counts: Iterable["RowCounts"]) -> Self:
        each = list(counts)
        return cls(**{name: sum(getattr(c, name) for c in each) for name in cls.model_fields})


class FileSummary(Frozen):
    """What belongs to one file of typed rows."""

    parts: str  # a file with one byte for each row: its part
    tokens: str | None  # a file of token counts
    counts: tuple[int, ...]  # the rows in each split
    sampled_out: int = 0


class SummaryFacts(Frozen):
    counts: RowCounts
    first_rejects: tuple[RejectedRow, ...]
    warnings: tuple[str, ...]
    row_files: tuple[FileSummary, ...] = Field(alias="blocks")
    token_entries: dict[str, int]  # the (token, count) pairs of each column, in all files
    late_days: tuple[dt.date, ...] = ()  # the earlier days that some rows' times are of
    split: RowSplit | None = None  # the recipe's, with what the rows settled
    grouped_by: str | None = None  # a column whose groups of near copies the split tears apart
    twin_files: tuple[str, str] | None = None  # two that hold the same rows


SUMMARY = Kind("summary", SummaryRecipe, SummaryFacts, algorithm=2)
SummaryArtifact = Artifact[SummaryRecipe, SummaryFacts]


def row_split(spec: Spec, partition: Partition) -> RowSplit:
    if partition.split:
        return RowSplit(whole=partition.split)

    def rule(part: Holdout) -> RowRule:
        if spec.entities:  # time holds out whole cut-offs
            return RowRule(fraction=part.fraction or 0)
        start = part.start
        if start and not start.tzinfo:
            start = start.replace(tzinfo=ZoneInfo(spec.timezone))
        fraction, latest = part.fraction or 0, part.latest or 0
        return RowRule(fraction=fraction, column=part.column, start=start, latest=latest)

    validation, test = rule(spec.split.validation), rule(spec.split.test)
    key = spec.split_key if validation.fraction or test.fraction else ()
    is_default = bool(key) and not (spec.split.key or spec.label.group or spec.entities)
    return RowSplit(key=key, is_default=is_default, validation=validation, test=test)


def plan_summary(
    spec: Spec,
    partition: Partition,
    rows: ArtifactRef,
    enriched: ArtifactRef | None = None,
    labelled_until: dt.date | None = None,
) -> ArtifactRef:
    """Where columns are made, the one without `enriched` serves the checks alone."""

    def needing(statistic: Statistic) -> set[str]:
        ops = {name: op for name, op in spec.features.items() if statistic in op.statistics()}
        return {column for name, op in ops.items() for column in op.columns_of(name)}

    numbers, categories = needing("numbers"), needing("categories")
    for name in spec.preprocessing_columns:
        element = spec.all_columns[name].element
        if element in ("int", "float", "bool") and name not in categories:
            numbers.add(name)
        elif element == "string":
            categories.add(name)
    rules, used = spec.enrichment, set(spec.input_columns)
    is_for_checks = bool(rules.made) and enriched is None
    is_cutoff = bool(spec.entities and enriched)
    if is_for_checks:
        of_events = [spec.label.column] if spec.entities else []
        # A column is checked even if it reaches the model only through others.
        used = (rules.upstream([*used, *of_events]) & spec.columns.keys()) - {spec.label.column}
        keys = {
            key for made in rules.made.values() if made.section != "derive" for key in made.reads
        }
        unseen = {name: spec.columns[name].type for name in used - numbers - categories - keys}
        numbers |= {name for name, kind in unseen.items() if kind in ("int", "float", "bool")}
        categories |= {name for name, kind in unseen.items() if kind == "string"}
    day = partition.date if spec.time and rules.looks_back and not is_cutoff else None
    label = spec.label.model_copy(update={"threshold": None})
    has_peers = partition.date or any(part.path for part in spec.split.holdouts.values())
    times = {n for n, c in spec.columns.items() if c.type == "timestamp"}
    dating = times | ({spec.source.date_column} & spec.columns.keys())
    feeds_history = not partition.date and any(not each.table for each in rules.history.values())
    checked = None
    if enriched and partition.key == UNDATED:
        checked = plan_summary(spec, partition, rows, None, labelled_until).fingerprint
    recipe = SummaryRecipe(
        rows=rows.fingerprint,
        enriched=enriched.fingerprint if enriched else None,
        checked=checked,
        compares_files=is_for_checks and feeds_history and len(partition.files) > 1,
        dating=tuple(sorted(map(str, dating))) if has_peers and not enriched else None,
        label=None if is_for_checks and (label.table or label.next) else label,
        rules=rules.only([]) if day or labelled_until or (rules.where and not is_cutoff) else None,
        day=day,
        labelled_until=labelled_until,
        negatives=1 if is_for_checks else spec.sample.negatives,
        split=RowSplit() if is_for_checks else row_split(spec, partition),
        numbers=tuple(sorted(numbers & used)),
        categories=tuple(sorted(categories & used)),
        vocabularies=() if is_for_checks else tuple(sorted(needing("vocabularies"))),
        others=tuple(sorted(used - numbers - categories)),
    )
    return SUMMARY.ref(recipe, partition.key)
