"""What determines each kind of artifact. A change to any of it makes a new artifact."""

import datetime as dt
from collections.abc import Sequence
from typing import Any
from zoneinfo import ZoneInfo

from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.features import Quantiles, Scale, Vocabulary
from pipeline_runtime.spec.label import Label
from pipeline_runtime.spec.source import NOT_PARSING
from pipeline_runtime.spec.split import Holdout, SplitName
from pipeline_runtime.spec.training import NOT_RESULT
from pipeline_runtime.store.fingerprint import Work, settings, work
from pipeline_runtime.user_code import code_digests

# Raise one whenever the same recipe would now give other contents.
ALGORITHMS = {
    "rows": 1,
    "summary": 1,
    "transform": 1,
    "records": 1,
    "dataset": 1,
    "model": 1,
    "verification": 1,
}


class RowRule(Frozen):
    """Holds out a share of rows by hash, or the rows from a time on."""

    fraction: float = 0
    column: str | None = None
    start: dt.datetime | None = None


class RowSplit(Frozen):
    """How a partition's rows fall into parts. A day's role is not here: it moves every night."""

    key: tuple[str, ...] = ()
    validation: RowRule = RowRule()
    test: RowRule = RowRule()
    whole: SplitName | None = None  # every row, for a split given by a path


class SummaryRecipe(Frozen):
    algorithm: int
    rows: str
    label: Label
    split: RowSplit
    numbers: tuple[str, ...]  # columns that get moments and a quantile sketch
    categories: tuple[str, ...]  # columns that get their commonest values
    vocabularies: tuple[str, ...]  # columns that get exact counts of every training token
    others: tuple[str, ...]  # columns whose missing values alone are counted


def _work(kind: str, recipe: dict[str, Any], partition: str | None = None) -> Work:
    return work(kind, {"algorithm": ALGORITHMS[kind], **recipe}, partition)


def rows(spec: Spec, partition: Partition) -> Work:
    recipe = {
        "partition": partition.key,
        "files": {file.name: file.digest for file in partition.files},
        "source": settings(spec.source, without=NOT_PARSING),
        "columns": {name: settings(column) for name, column in spec.columns.items()},
        "timezone": spec.timezone,
    }
    if not spec.source.header:
        recipe["order"] = list(spec.columns)  # type: ignore[assignment]
    return _work("rows", recipe, partition.key)


def row_split(spec: Spec, partition: Partition) -> RowSplit:
    if partition.split:
        return RowSplit(whole=partition.split)

    def rule(part: Holdout) -> RowRule:
        start = part.start
        if start and not start.tzinfo:
            start = start.replace(tzinfo=ZoneInfo(spec.timezone))
        return RowRule(fraction=part.fraction or 0, column=part.column, start=start)

    validation, test = rule(spec.split.validation), rule(spec.split.test)
    key = spec.split_key if validation.fraction or test.fraction else ()
    return RowSplit(key=key, validation=validation, test=test)


def summary(spec: Spec, partition: Partition, typed_rows: Work) -> Work:
    numbers, categories, vocabularies = set[str](), set[str](), set[str]()
    for name, op in spec.features.items():
        if isinstance(op, Scale | Quantiles):
            numbers.update(op.columns_of(name))
        elif "string" in op.takes:
            categories.update(op.columns_of(name))
        if isinstance(op, Vocabulary):
            vocabularies.update(op.columns_of(name))
    for name in spec.preprocessing_columns:
        element = spec.columns[name].element
        if element in ("int", "float", "bool") and name not in categories:
            numbers.add(name)
        elif element == "string":
            categories.add(name)
    recipe = SummaryRecipe(
        algorithm=ALGORITHMS["summary"],
        rows=typed_rows.fingerprint,
        label=spec.label,
        split=row_split(spec, partition),
        numbers=tuple(sorted(numbers)),
        categories=tuple(sorted(categories)),
        vocabularies=tuple(sorted(vocabularies)),
        others=tuple(sorted(set(spec.input_columns) - numbers - categories)),
    )
    return work("summary", settings(recipe), partition.key)


def transform(spec: Spec, summaries: Sequence[Work]) -> Work:
    recipe: dict[str, Any] = {
        "summaries": {each.partition: each.fingerprint for each in summaries},
        "features": {name: settings(op) for name, op in spec.features.items()},
    }
    if spec.preprocessing:
        recipe["preprocessing"] = {
            "function": spec.preprocessing.function,
            "columns": sorted(spec.preprocessing_columns),
        }
        recipe["code"] = code_digests(spec.preprocessing.file)
    return _work("transform", recipe)


def records(spec: Spec, partition_summary: Work, fitted: Work) -> Work:
    recipe = {
        "summary": partition_summary.fingerprint,
        "transform": fitted.fingerprint,
        "records": settings(spec.records),
    }
    return _work("records", recipe, partition_summary.partition)


def dataset(members: Sequence[tuple[Work, SplitName]]) -> Work:
    partitions = {each.partition: [each.fingerprint, role] for each, role in members}
    return _work("dataset", {"partitions": partitions})


def model(spec: Spec, data: Work, warm_start: str | None) -> Work:
    recipe: dict[str, Any] = {
        "dataset": data.fingerprint,
        "model": settings(spec.model, without={"file"}),
        "training": settings(spec.training, without=NOT_RESULT),
        "warm_start": warm_start,
    }
    if spec.model.file:
        recipe["code"] = code_digests(spec.model.file)
    return _work("model", recipe)


def verification(trained: Work) -> Work:
    return _work("verification", {"model": trained.fingerprint})
