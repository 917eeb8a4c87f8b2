"""`model`: which model is trained, and the table of models."""

from typing import Literal, NamedTuple, Self, get_args

from pydantic import Field, FiniteFloat, field_validator, model_validator

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.features import FeatureKind
from pipeline_runtime.spec.limits import EmbeddingSize, LayerWidth, Members
from pipeline_runtime.spec.paths import SpecPath

_NETWORK_KEYS = ("hidden", "embedding_size", "dropout")
# LightGBM's settings that the export can follow. Others choose an objective, files or hosts.
_COUNTS = {"num_iterations", "max_depth", "min_data_in_leaf", "bagging_freq", "max_bin"}
_COUNTS |= {"min_data_in_bin", "max_cat_threshold", "max_cat_to_onehot", "min_data_per_group"}
_AMOUNTS = {"learning_rate", "lambda_l1", "lambda_l2", "min_gain_to_split", "max_delta_step"}
_AMOUNTS |= {"feature_fraction", "feature_fraction_bynode", "bagging_fraction", "path_smooth"}
_AMOUNTS |= {"min_sum_hessian_in_leaf", "cat_smooth", "cat_l2"}
_PARAMS = dict.fromkeys(_COUNTS, int) | dict.fromkeys(_AMOUNTS, float) | {"extra_trees": bool}


class ModelRules(NamedTuple):
    """One kind of model. Code is given by name, so that reading a spec loads no framework."""

    keys: tuple[str, ...]  # those of `model` that it takes
    trainer: str = "training.fit.session:fit"  # a function that gives a `Fitted`
    explainer: str = "training.explaining.sampling:Sampling"  # it suits any model
    body: str | None = None  # a built-in network's layers after the encoder
    refused_training_keys: tuple[str, ...] = ()
    features: tuple[FeatureKind, ...] = get_args(FeatureKind)
    takes_lists: bool = True
    refusal: str = ""  # the error for any other feature
    is_boosted: bool = False  # its losses are by boosting round, and those of its first booster
    needs_autograph: bool = False  # to trace Python that branches on tensors; it costs seconds


_TREES = ModelRules(
    ("ensemble", "leaves", "params"),
    trainer="training.trees.fitting:fit",
    explainer="training.explaining.trees:TreeShap",
    refused_training_keys=(
        "warm_start",
        "incremental",
        "batch_size",
        "feature_masking",
        "data_service",
        "precision",
        "xla",
    ),
    features=("number", "bucket", "calendar", "token", "hash"),
    takes_lists=False,
    refusal="trees take no text, lists or images",
    is_boosted=True,
)
MODELS = {
    "mlp": ModelRules((*_NETWORK_KEYS, "ensemble"), body="training.models.mlp:Mlp"),
    "dcn": ModelRules(_NETWORK_KEYS, body="training.models.dcn:Dcn"),
    # The encoder gives every image a convolutional tower, so `cnn` only adds a small MLP.
    "cnn": ModelRules(_NETWORK_KEYS, body="training.models.mlp:Mlp"),
    "trees": _TREES,
    "blend": _TREES._replace(
        keys=(*_NETWORK_KEYS, "leaves", "params"),
        trainer="training.trees.blend:fit",
        explainer=ModelRules(()).explainer,
        refused_training_keys=("warm_start", "incremental", "feature_masking", "data_service"),
    ),
    "custom": ModelRules((), needs_autograph=True),  # from `model.file`
}


class Model(Frozen):
    """A size that is left out is chosen from the number of training rows."""

    kind: Literal["mlp", "dcn", "cnn", "trees", "blend"] | None = None
    """By default `cnn` with an image, and otherwise `mlp`."""
    file: SpecPath | None = None
    """A Python file with your own Keras model."""
    function: str = "build"
    """The function there that builds it."""
    hidden: tuple[LayerWidth, ...] | None = Field(None, max_length=100)
    """The widths of a network's layers."""
    embedding_size: EmbeddingSize | None = None
    """The width of every id's embedding."""
    ensemble: Members | None = None
    """The number of members, for `mlp` and `trees`."""
    dropout: float | None = Field(None, ge=0, lt=1)
    """A network's dropout rate."""
    leaves: int | None = Field(None, ge=2, le=256)
    """The most leaves of a tree."""
    params: dict[str, int | FiniteFloat | bool] | None = None
    """Settings for LightGBM, by their main names, as in `{lambda_l2: 10}`."""

    @field_validator("params")
    @classmethod
    def _known_params(cls, params: dict[str, float] | None) -> dict[str, float] | None:
        for name, value in (params or {}).items():
            if name == "num_leaves":
                raise ValueError("give `num_leaves` as `model.leaves`")
            if (kind := _PARAMS.get(name)) is None:
                raise ValueError(f"`{name}` is not one of {', '.join(sorted(_PARAMS))}")
            if type(value) not in (kind, int if kind is float else kind):
                raise ValueError(f"`{name}` must be of type {kind.__name__}")
            if name == "num_iterations" and value < 1:
                raise ValueError("`num_iterations` must be at least 1")
        return params

    @property
    def rules(self) -> ModelRules:
        """Without a `kind` those of `mlp`, since only the features tell it from `cnn`."""
        return MODELS["custom" if self.file else self.kind or "mlp"]

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        built_in = sorted(self.model_dump(exclude_none=True, exclude={"file", "function"}))
        if self.file and built_in:
            raise ValueError(f"`{built_in[0]}` is for built-in models; remove it, or `file`")
        if not self.file and "function" in self.model_fields_set:
            raise ValueError("`function` needs `file`")
        for key in self.model_dump(exclude_none=True, exclude={"kind", "file", "function"}):
            if key in self.rules.keys:
                continue
            if key in _NETWORK_KEYS:
                message = f"is for neural networks; remove it, or `kind: {self.kind}`"
            else:
                kinds = (f"`kind: {kind}`" for kind, rules in MODELS.items() if key in rules.keys)
                message = f"belongs to {' and '.join(kinds)}"
            raise ValueError(f"`{key}` {message}")
        return self
