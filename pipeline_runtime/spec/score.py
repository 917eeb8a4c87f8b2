"""`keys`, the ids that are copied beside scores, and `score`, the rows that each run scores."""

from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.dates import DATE_FIELD
from pipeline_runtime.spec.paths import SpecPath
from pipeline_runtime.spec.source import Source

# What stands beside the keys in an output, so that no key can have these names.
OUTPUT_COLUMNS = ("file", "line", "prediction", "probability", "quantiles", "error")
OUTPUT_FORMATS = ("jsonl", "csv", "parquet")
# The keys of a source that say what a cell means, and those that say how a file is cut into cells.
VALUE_KEYS = ("decimal", "date_format", "latest_year", "null_values", "trim")
_LAYOUT_KEYS = ("sheet", "header", "delimiter", "escape", "encoding")


def format_of(path: str) -> str | None:
    """The format that a file's name asks for."""
    return next((kind for kind in OUTPUT_FORMATS if path.lower().endswith(f".{kind}")), None)


def laid_out_as(source: Source, other: Source) -> Source:
    """`source`, with the other's layout wherever it gives none of its own."""
    unset = set(_LAYOUT_KEYS) - source.model_fields_set
    return source.model_copy(update={key: getattr(other, key) for key in unset})


def _usable(keys: tuple[str, ...]) -> tuple[str, ...]:
    for key in keys:
        if key in (*OUTPUT_COLUMNS, "classes", "model"):
            raise ValueError(f"the scores have a column {key!r} of their own. Use another")
    return tuple(dict.fromkeys(keys))


Keys = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    AfterValidator(_usable),
]


class Score(Frozen):
    source: Source | None = None
    """The rows to score. With `entities`, by default every active one."""
    output: SpecPath
    """A folder, or a `.csv`, `.jsonl` or `.parquet` file. It may hold `{date}`."""

    @model_validator(mode="after")
    def _keeps_its_input(self) -> Self:
        if self.source and self.source.path in (self.output, f"{self.output}/*"):
            raise ValueError("`output` is where the rows are read from. Give it another place")
        if self.source and self.source.is_dated and not DATE_FIELD.search(self.output):
            raise ValueError("put {date} in `output`, or each day would replace the last")
        return self
