"""`entities`: the rows are made from events, one for each active key at each cut-off."""

import datetime as dt

from pydantic import Field

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.history import Days, Names


class Entities(Frozen):
    by: Names = Field(min_length=1)
    """The columns that name an entity."""
    every: Days = dt.timedelta(days=7)
    """The time between cut-offs."""
    active: Days = dt.timedelta(days=90)
    """A key has a row at a cut-off if it had an event this recently."""
