"""The summary of a column, and of a partition's columns in each of its parts."""

import functools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pipeline_runtime.artifacts.number_summaries import Numbers
from pipeline_runtime.artifacts.summary import SummaryArtifact
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.spec.split import SPLITS
from pipeline_runtime.store.documents import read_document

FILE = "summary.json"
COMMONEST = 200
COMMON_SHARE = 0.02
_STORED = ("counts", "total", "slack")


@dataclass(frozen=True)
class Categories:
    """The commonest values, as text. A value that is absent here had at most `slack` rows."""

    counts: dict[str, int]
    total: int  # of all values that are not missing
    slack: int = 0  # 0 means that `counts` is whole and exact

    @classmethod
    def merge(cls, parts: Sequence["Categories"]) -> "Categories":
        counts = dict(parts[0].counts) if parts else {}
        for part in parts[1:]:
            for token, count in part.counts.items():
                counts[token] = counts.get(token, 0) + count
        return cls(counts, sum(p.total for p in parts), sum(p.slack for p in parts))

    @functools.cached_property
    def tokens(self) -> frozenset[str]:
        return frozenset(self.counts)

    @functools.cached_property
    def most(self) -> int:
        return max(self.counts.values())

    @functools.cached_property
    def common(self) -> list[str]:
        return [token for token, n in self.counts.items() if n >= COMMON_SHARE * self.total]

    @functools.cached_property
    def listed(self) -> int:
        """The rows that `counts` covers."""
        return sum(self.counts.values())

    def reduced(self) -> "Categories":
        ranked = sorted(sorted(self.counts.items()), key=operator.itemgetter(1), reverse=True)
        dropped = ranked[COMMONEST][1] if len(ranked) > COMMONEST else 0
        return Categories(dict(ranked[:COMMONEST]), self.total, self.slack + dropped)


@dataclass(frozen=True)
class ColumnSummary:
    """`numbers` and `categories` are there if a feature uses the column in that way."""

    rows: int
    missing: int
    numbers: Numbers | None = None
    categories: Categories | None = None

    @classmethod
    def merge(cls, parts: Sequence["ColumnSummary"]) -> "ColumnSummary":
        numbers = [part.numbers for part in parts if part.numbers]
        categories = [part.categories for part in parts if part.categories]
        return cls(
            sum(part.rows for part in parts),
            sum(part.missing for part in parts),
            Numbers.merge(numbers) if numbers else None,
            Categories.merge(categories) if categories else None,
        )

    def to_json(self, *, whole: bool = False) -> dict[str, Any]:
        categories = self.categories and (self.categories if whole else self.categories.reduced())
        return {
            "rows": self.rows,
            "missing": self.missing,
            "numbers": self.numbers and self.numbers.to_json(),
            "categories": categories and {key: getattr(categories, key) for key in _STORED},
        }

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> "ColumnSummary":
        numbers, categories = body["numbers"], body["categories"]
        return cls(
            body["rows"],
            body["missing"],
            numbers and Numbers.from_json(numbers),
            categories and Categories(*(categories[key] for key in _STORED)),
        )


@dataclass(frozen=True)
class TableSummary:
    """Some labelled rows.

    `label` has `numbers` for a regression or binary task (as 0 and 1), and `categories` with
    every class for multiclass. `negatives` has the raw values that a binary task took as negative.
    """

    columns: dict[str, ColumnSummary]
    label: ColumnSummary
    negatives: ColumnSummary

    @classmethod
    def merge(cls, parts: Sequence["TableSummary"]) -> "TableSummary":
        """Floats are summed in the order given, so pass parts in a fixed order."""
        names = dict.fromkeys(name for part in parts for name in part.columns)
        return cls(
            {
                n: ColumnSummary.merge([p.columns[n] for p in parts if n in p.columns])
                for n in names
            },
            ColumnSummary.merge([part.label for part in parts]),
            ColumnSummary.merge([part.negatives for part in parts]),
        )

    def to_json(self, *, whole: bool = False) -> dict[str, Any]:
        return {
            "columns": {name: each.to_json(whole=whole) for name, each in self.columns.items()},
            "label": self.label.to_json(whole=True),
            "negatives": self.negatives.to_json(),
        }

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> "TableSummary":
        return cls(
            {name: ColumnSummary.from_json(each) for name, each in body["columns"].items()},
            ColumnSummary.from_json(body["label"]),
            ColumnSummary.from_json(body["negatives"]),
        )


def read_summary(summary: SummaryArtifact, parts: Iterable[str] = SPLITS) -> TableSummary:
    """A summary artifact's description of its labelled rows, or of some parts of them."""
    path = summary.path(FILE)
    body = read_document(path)
    if body is None:
        raise HeadraceError(f"{path} is missing. Delete its artifact's folder, and run again.")
    return TableSummary.merge([TableSummary.from_json(body[p]) for p in parts if p in body])
