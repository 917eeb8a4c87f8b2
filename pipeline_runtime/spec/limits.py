"""The largest sizes that a spec may ask for. Each is far above real use."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

BUCKETS = 1_000_000_000
ONE_HOT_IDS = 100_000
LIST_VALUES = 10_000  # that a feature keeps of one row
VECTOR_SIZE = 1_000_000
CLASSES = 20_000


def at_most(limit: int) -> Any:
    def check(value: int) -> int:
        if value > limit:
            raise ValueError(f"{value:,} is over the limit of {limit:,}. Lower it")
        return value

    return AfterValidator(check)


_Positive = Annotated[int, Field(gt=0)]
Buckets = Annotated[_Positive, at_most(BUCKETS)]
ListLength = Annotated[_Positive, at_most(LIST_VALUES)]
ImageSide = Annotated[_Positive, at_most(4096)]
LayerWidth = Annotated[_Positive, at_most(65_536)]
EmbeddingSize = Annotated[_Positive, at_most(4096)]
Members = Annotated[_Positive, at_most(256)]
Threads = Annotated[_Positive, at_most(4096)]
