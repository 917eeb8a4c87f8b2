"""The whole spec, and the rules that span its sections."""

import datetime as dt
import difflib
import os
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    Field,
    PositiveInt,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec import defaults
from pipeline_runtime.spec.airflow import Airflow
from pipeline_runtime.spec.checks import Checks
from pipeline_runtime.spec.columns import SCALARS, Column
from pipeline_runtime.spec.durations import Duration
from pipeline_runtime.spec.enrichment import DAYS_AHEAD, Enrichment
from pipeline_runtime.spec.enrichment_rules import gather, require_no_leak, require_on_row
from pipeline_runtime.spec.entities import Entities
from pipeline_runtime.spec.execution import Beam, Interpreters
from pipeline_runtime.spec.faults import KeyFault
from pipeline_runtime.spec.features import Feature, Preprocessing, TokenOp
from pipeline_runtime.spec.gate import Gate
from pipeline_runtime.spec.history import OF_LABEL, History
from pipeline_runtime.spec.label import Label, Sample
from pipeline_runtime.spec.model import Model
from pipeline_runtime.spec.notify import Notify
from pipeline_runtime.spec.paths import SpecPath
from pipeline_runtime.spec.recommend import WANTED
from pipeline_runtime.spec.records import Records
from pipeline_runtime.spec.score import Keys, Score
from pipeline_runtime.spec.source import FILES, Source
from pipeline_runtime.spec.split import Split
from pipeline_runtime.spec.tables import Table
from pipeline_runtime.spec.tasks import TASKS
from pipeline_runtime.spec.tracking import Tracking
from pipeline_runtime.spec.training import Augment, Training
from pipeline_runtime.store import files
from pipeline_runtime.store.store import Store

LABEL = "label"
WEIGHT = "label_weight"
MISSING_SUFFIX = "_missing"
# A dated table may swing with the day, as the weather does. See benchmarks/table_check_rates.py.
_DAILY_SCALE = 10.0
_EVENTS_MISSING = 0.8


class Spec(Frozen):
    version: Literal["1"] = "1"
    """The spec's format."""
    name: str
    """Names the pipeline's folder in the store, and its DAG."""
    store: SpecPath = Field("headrace-store", validate_default=True)
    """A path or URI. `--store`, then `HEADRACE_STORE`, override it."""
    store_access: str = Field("source", min_length=1)
    """Who can read the store: `source`, `umask` or a Unix group."""
    schedule: str | None = None
    """A cron line, or a preset such as `@daily`."""
    timezone: str = "UTC"
    """Of the schedule, days, calendar parts and times with no offset."""
    source: Source
    """Where the raw rows are."""
    columns: dict[str, Column] = Field(min_length=1)
    """Each raw column's type, or its type and rules."""
    time: str | None = None
    """The column that says when a row happened."""
    horizon: Duration = dt.timedelta(days=1)
    """How many days past its history a model may be asked. Over `1d`, it forecasts."""
    entities: Entities | None = None
    """Makes the rows from events: one for each active key at each cut-off."""
    where: str | None = None
    """A SQL condition that rows must meet."""
    tables: dict[str, Table] = Field(default_factory=dict)
    """Other sources to join."""
    history: dict[str, History] = Field(default_factory=dict)
    """Rolling statistics of earlier rows."""
    derive: dict[str, str] = Field(default_factory=dict)
    """New columns, as SQL expressions."""
    window: int = Field(1, ge=1, le=36_500)
    """How many days a run reads, ending with its date. With `entities`, by default a year."""
    refit_every: PositiveInt = 1
    """Days between fits of the transform."""
    split: Split = Split()
    """Which rows are held out."""
    features: dict[str, Feature] = Field(default_factory=dict)
    """What the model sees. A name may hold `*`. Give this, `preprocessing` or both."""
    preprocessing: Preprocessing | None = None
    """Your own TensorFlow Transform function."""
    label: Label
    """What the model predicts."""
    sample: Sample = Sample()
    """Downsampling of training rows."""
    records: Records = Records()
    """How TFRecords are laid out."""
    model: Model = Model()
    """Trees, a network or your own model."""
    training: Training = Training()
    """How the model is fitted."""
    checks: Checks = Checks()
    """When data stops a run, or `off`."""
    gate: Gate = Gate()
    """What a model must show to go live, or `off`."""
    keys: Keys = ()
    """Columns to copy beside scores."""
    score: Score | None = None
    """Rows to score every night."""
    notify: Notify = Notify()
    """Who is told of alerts."""
    tracking: Tracking = Tracking()
    """The experiment tracker."""
    beam: Beam = Beam()
    """Where Beam jobs run."""
    interpreters: Interpreters = Interpreters()
    """The Python for each kind of step."""
    airflow: Airflow = Airflow()
    """The DAG's settings."""

    _text: str = PrivateAttr("")
    _path: str = PrivateAttr("")
    _enrichment: Enrichment = PrivateAttr()
    _all_columns: dict[str, Column] = PrivateAttr()

    @property
    def enrichment(self) -> Enrichment:
        return self._enrichment

    @property
    def all_columns(self) -> dict[str, Column]:
        """The source's own columns, then those that are made."""
        return self._all_columns

    @property
    def text(self) -> str:
        """The YAML as written, with `${NAME}` unexpanded. Store it only `masked`."""
        return self._text

    @property
    def path(self) -> str:
        return self._path

    @property
    def folder(self) -> str:
        return os.path.dirname(self._path)

    def open_store(self, override: str | os.PathLike[str] | None = None) -> Store:
        """The store given by `override`, else by HEADRACE_STORE, else by the spec."""
        chosen = os.fspath(override or os.environ.get("HEADRACE_STORE") or self.store)
        return Store(files.join(files.resolve(chosen, os.getcwd()), self.name))

    @property
    def split_key(self) -> tuple[str, ...]:
        """The columns that fractions hash."""
        every = tuple(sorted(set(self.columns) - {self.label.column}))
        every = self.entities.by if self.entities else every
        return self.split.key or self.label.group or every

    @property
    def has_days(self) -> bool:
        """Whether the rows that it trains on come in partitions that have a date."""
        return self.source.is_dated or self.entities is not None

    @property
    def season_column(self) -> str | None:
        """Of a forecast: the label's `last` value, by the history that has the most keys."""
        rules = self.enrichment
        if DAYS_AHEAD not in rules.made or self.label.task != "regression":
            return None
        found = [
            (len(history.by), days, column)
            for name, history in self.history.items()
            if history.of in (OF_LABEL, self.label.column) and not (history.table or history.where)
            for column, (statistic, days) in history.outputs(name).items()
            if statistic == "last"
        ]
        return max(found)[-1] if found else None

    def table_checks(self, name: str) -> Checks:
        """The table's own `checks`, or else the spec's without its settings for single columns."""
        checks = self.tables[name].checks or self.checks.model_copy(update={"columns": {}})
        if self.tables[name].source.is_dated:
            checks = checks.with_default_stop("scale", _DAILY_SCALE)
        if self.tables[name].source.is_dated and self.tables[name].time:
            checks = checks.with_default_stop("missing", _EVENTS_MISSING)
        return checks

    @property
    def preprocessing_columns(self) -> tuple[str, ...]:
        if self.preprocessing is None:
            return ()
        held_back = (self.label.column, self.label.weight, *self.label.group, WANTED)
        return self.preprocessing.columns or tuple(
            name for name in self._enrichment.given if name not in held_back
        )

    @property
    def input_columns(self) -> tuple[str, ...]:
        """The raw columns that features use, sorted."""
        used = {c for name, op in self.features.items() for c in op.columns_of(name)}
        return tuple(sorted(used.union(self.preprocessing_columns)))

    @field_validator("label", mode="before")
    @classmethod
    def _name_made_label(cls, label: Any, info: ValidationInfo) -> Any:
        """It becomes a column of our own rows. One from a table is named as a joined one is."""
        if isinstance(label, dict) and label.get("next"):
            is_taken = LABEL in info.data.get("columns", ())
            return {"column": f"next_{LABEL}" if is_taken else LABEL, **label}
        if isinstance(label, dict) and (table := label.get("from")):
            column = f"{table}_{label['column']}" if "column" in label else f"in_{table}"
            return {**label, "column": column}
        return label

    @field_validator("name")
    @classmethod
    def _plain_name(cls, name: str) -> str:
        if not name[:1].isalnum() or not all(c.isalnum() or c in "_-." for c in name):
            raise ValueError("use letters, digits, `_`, `-` and `.`, starting with no symbol")
        return name

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        try:
            ZoneInfo(zone)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{zone!r} is unknown; use a name such as Europe/Paris") from None
        return zone

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        vars(self).update(defaults.filled(self))
        self._enrichment = gather(self)
        vars(self).update(features=defaults.expanded_features(self))
        made = {name: Column(type=each.type) for name, each in self._enrichment.made.items()}
        self._all_columns = self.columns | made
        self._check_label()
        self._check_split()
        self._check_training()
        if not self.features and self.preprocessing is None:
            raise KeyFault(("features",), "give at least one feature, or `preprocessing`")
        for name in self.features:
            self._check_feature(name)
        for name, op in self.features.items():
            if isinstance(op, TokenOp) and op.like:
                self._check_like(name, op, op.like)
        for name in self.preprocessing_columns:
            self._input(name, ("preprocessing", "columns"))
        for name in self.checks.columns:
            self._own_column(name, ("checks", "columns", name))
        self._check_lookups()
        self._check_gate()
        self._check_model()
        return self

    def _check_lookups(self) -> None:
        rules, inputs = self._enrichment, self.input_columns
        if self.score and not (self.score.source or self.entities):
            raise KeyFault(("score",), "give `source`: the rows to score")
        has_dated_lookups = rules.lookups(inputs) and rules.only(inputs).looks_back
        if (self.entities or DAYS_AHEAD in rules.made) and not has_dated_lookups:
            key = "entities" if self.entities else "horizon"
            raise KeyFault((key,), "needs a feature that is made from `history`")

    def _check_model(self) -> None:
        rules = self.model.rules
        for key in rules.refused_training_keys:
            if getattr(self.training, key) != getattr(Training(), key):
                message = "is for neural networks. Remove it, or use `model: {kind: mlp}`"
                raise KeyFault(("training", key), message)
        for name, op in self.features.items():
            is_list = self.all_columns[op.columns_of(name)[0]].is_list
            if op.gives not in rules.features or (is_list and not rules.takes_lists):
                message = f"{rules.refusal}. Remove it, or use `kind: mlp`"
                raise KeyFault(("features", name), message)

    def _check_gate(self) -> None:
        gate, metrics = self.gate, self.label.metrics
        for name in gate.slices:
            if (kind := self._column(name, ("gate", "slices")).type) not in SCALARS:
                raise KeyFault(("gate", "slices"), f"{name!r} is {kind}, which can't be sliced by")
        for key, floors in (("floors", gate.floors), ("slice_floors", gate.slice_floors)):
            for name in sorted(set(floors) - set(metrics)):
                fix = f"Use one of: {', '.join(metrics)}"
                raise KeyFault(("gate", key, name), f"not a {self.label.task} metric. {fix}")
        if gate.slice_floors and not gate.slices:
            raise KeyFault(("gate", "slice_floors"), "needs `slices`: the columns to slice by")

    def _column(self, name: str, where: tuple[str, ...]) -> Column:
        if name not in self.all_columns:
            near = difflib.get_close_matches(name, self.all_columns, 1)
            fix = f"Did you mean {near[0]!r}?" if near else "Declare it there."
            raise KeyFault(where, f"{name!r} is not in `columns`. {fix}")
        if where[0] != "checks":  # which are of the source's own rows
            require_on_row(self, name, where)
        return self.all_columns[name]

    def _own_column(self, name: str, where: tuple[str, ...]) -> Column:
        if name in self._enrichment.made and name not in self._enrichment.given:
            raise KeyFault(where, f"{name!r} is a made column. Give one of the source's own")
        return self._column(name, where)

    def _input(self, name: str, where: tuple[str, ...]) -> Column:
        if name == self.label.column:
            raise KeyFault(where, f"{name!r} is the label, so it can't be a feature")
        require_no_leak(self, name, where)
        return self._column(name, where)

    def _check_feature(self, name: str) -> None:
        where, op = ("features", name), self.features[name]
        columns = {c: self._input(c, where) for c in op.columns_of(name)}
        if name in (LABEL, WEIGHT) or name.endswith(MISSING_SUFFIX):
            raise KeyFault(
                where,
                f"`{LABEL}`, `{WEIGHT}` and the suffix `{MISSING_SUFFIX}` are reserved. "
                f"Rename the feature, and point at its column with `column`",
            )
        for key, column in columns.items():
            shape_fits = op.takes_lists if column.is_list else op.takes_vectors
            is_scalar = not (column.is_list or column.vector_size)
            if column.element not in op.takes or not (is_scalar or shape_fits):
                raise KeyFault(
                    where,
                    f"`{op.op}` takes {', '.join(op.takes)}, but {key!r} is {column.type}. "
                    "Change the op or the column's type",
                )

    def _check_like(self, name: str, op: TokenOp, like: str) -> None:
        where, other = ("features", name, "like"), self.features.get(like)
        if not isinstance(other, TokenOp) or type(other) is not type(op) or other.like:
            raise KeyFault(where, f"{like!r} must be a feature with the same `op`, and no `like`")
        if getattr(other, "one_hot", False):
            raise KeyFault(where, f"{like!r} is `one_hot`, so it has no embeddings. Remove that")
        own, theirs = (self.all_columns[o.columns_of(n)[0]] for n, o in ((name, op), (like, other)))
        if own.element != theirs.element:
            message = f"{like!r} holds {theirs.element} and this {own.element}. Give both one type"
            raise KeyFault(where, message)

    def _check_label(self) -> None:
        label, rules = self.label, TASKS[self.label.task]
        find = self._column if label.table or label.next else self._own_column
        kind = find(label.column, ("label", "column")).type
        if self.sample.negatives < 1 and label.task != "binary":
            raise KeyFault(("sample",), "needs a label with `task: binary`")
        if kind not in rules.types:
            choices = ", ".join(rules.types)
            raise KeyFault(("label",), f"a {label.task} label is one of {choices}, not {kind}")
        if "positive" in rules.keys and kind == "string" and not label.positive:
            raise KeyFault(("label",), "a binary label that is a string needs `positive: [..]`")
        if label.above is not None and kind not in ("int", "float"):
            raise KeyFault(("label", "above"), f"`above` needs a number, not {kind}")
        if (
            label.threshold
            and not isinstance(label.threshold, float)
            and self.split.validation.fraction == 0
        ):
            raise KeyFault(("label", "threshold"), "is chosen on validation rows; hold some out")
        if label.quantiles and self.split.validation.fraction == 0:
            raise KeyFault(("label", "quantiles"), "are set on validation rows; hold some out")
        for name in label.group:
            column = self._own_column(name, ("label", "group"))
            if column.type not in SCALARS or name == label.column:
                raise KeyFault(("label", "group"), f"{name!r} can't name a group. Give an id")
        if label.group and (loose := set(self.split.key or ()) - set(label.group)):
            fix = f"Add {min(loose)!r} to `label.group`, or remove it here"
            raise KeyFault(("split", "key"), f"could part the rows of a group. {fix}")
        where = ("label", "weight")
        if label.weight and self._own_column(label.weight, where).type not in ("int", "float"):
            raise KeyFault(where, "the weight column must be int or float")

    def _check_training(self) -> None:
        training = self.training
        images = {name for name, op in self.features.items() if op.gives == "image"}
        if training.class_weights and "class_weights" not in TASKS[self.label.task].keys:
            raise KeyFault(
                ("training", "class_weights"), "needs one class for each row; use `label.weight`"
            )
        if training.augment != Augment() and not images:
            raise KeyFault(("training", "augment"), "needs a feature with `op: image`")
        for name in training.feature_masking if isinstance(training.feature_masking, dict) else ():
            if name not in self.features or name in images:
                choices = ", ".join(sorted(set(self.features) - images)) or "none"
                message = f"{name!r} is not a feature that can be masked. Those are: {choices}"
                raise KeyFault(("training", "feature_masking"), message)

    def _check_split(self) -> None:
        for name in self.split.key or ():
            self._own_column(name, ("split", "key"))
        if self.entities:  # its cut-offs are held out whole, and the run counts them
            return
        if self.window > 1 and not self.source.is_dated:
            raise KeyFault(
                ("window",),
                "needs a dated source: put {date} in `source.path`, or set `date_column`",
            )
        for name, part in self.split.holdouts.items():
            where = ("split", name)
            if part.days and not self.source.is_dated:
                raise KeyFault(where, "`days` needs a dated source; use `fraction`")
            if part.latest and self.source.is_dated:
                raise KeyFault(where, "`latest` needs an undated source; use `days`")
            if part.path and self.source.kind != FILES:
                raise KeyFault(where, "`path` needs a source of files")
            if part.column and self._own_column(part.column, where).type != "timestamp":
                raise KeyFault(where, f"{part.column!r} must be a timestamp")
        held = sum(part.days or 0 for part in self.split.holdouts.values())
        if held >= self.window and held:
            raise KeyFault(
                ("window",),
                f"{self.window} leaves no training day, as `split` holds out {held}. "
                "Raise `window`, or lower `days`",
            )
        if (delay := self._enrichment.label_delay) + held >= self.window and self.source.is_dated:
            raise KeyFault(
                ("window",),
                f"{self.window} leaves no training day, as the last {delay} have no labels yet and "
                f"`split` holds out {held}. Raise `window`",
            )
