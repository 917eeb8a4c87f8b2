"""Starts a network from an earlier model's weights, so that it first predicts as that one did.

The new transform numbers its tokens differently and scales its numbers differently; both are
undone here. What has no counterpart in the earlier model keeps its fresh values.
"""

import os
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import tensorflow as tf
from numpy.typing import NDArray

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.model import MODEL, gated
from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo, LabelInfo
from pipeline_runtime.artifacts.transform import TRANSFORM
from pipeline_runtime.features.transform.vocabularies import read_file, read_tokens
from pipeline_runtime.objectives import objective_of
from pipeline_runtime.registry.exports import checked_export, lost_files
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.sources.parsing.columns import arrow_type
from pipeline_runtime.store.documents import read_document
from pipeline_runtime.store.integrity import faults
from pipeline_runtime.store.store import Store
from training.export.card import Card
from training.export.exported import Exported
from training.export.sample import probe
from training.export.saved_model import WEIGHTS, weight_key
from training.models import Network
from training.models.axes import CLASSES, NamedWeight, named_weights
from training.warm_start import remapping
from training.warm_start.remapping import Moves, Remapping

Weights = dict[str, tuple[NamedWeight, NDArray]]


def _read_weights(folder: str, described: list[dict]) -> Weights:
    reader = tf.train.load_checkpoint(os.path.join(folder, "variables", "variables"))
    named = [NamedWeight.model_validate(each) for each in described]
    return {w.name: (w, np.array(reader.get_tensor(weight_key(n)))) for n, w in enumerate(named)}


def _id_moves(store: Store, dataset: Dataset, old: Card, folder: str) -> dict[str, Moves]:
    before, moves = {f.name: f for f in old.record_schema.features if f.kind == "id"}, {}
    with store.get(TRANSFORM, dataset.transform).local("transform") as fitted:
        for new in dataset.record_schema.features:
            was = before.get(new.name)
            if was is None or (was.op, was.columns) != (new.op, new.columns):
                continue
            if dataset.transform == old.transform:
                moves[new.name] = remapping.in_place(new.cardinality or 0)
            elif new.id_kind == "token":
                tokens = remapping.by_name(read_tokens(fitted, new), _exported_tokens(folder, was))
                moves[new.name] = remapping.by_token(new, was, tokens)
            elif new.id_kind and new.cardinality == was.cardinality:
                # This leaves out a user's function, whose ids may change meaning with each fit.
                moves[new.name] = remapping.in_place(new.cardinality or 0)
    return moves


def _exported_tokens(folder: str, feature: FeatureInfo) -> list[bytes]:
    """From the export's own copy: its transform may have been removed from the store."""
    path = os.path.join(folder, "assets", feature.vocabulary or "")
    return read_file(path) if os.path.isfile(path) else []


def _old_numbers(store: Store, dataset: Dataset, old: Exported) -> dict[str, tuple[float, float]]:
    """For each number that was only rescaled: `slope` and `shift`, with old = new * slope + shift.

    They are read off the two transforms' outputs for the same rows, so any op will do.
    """
    rows, _, features = probe(store, dataset)
    types = {raw.column: raw.type for raw in dataset.record_schema.inputs}
    columns = {
        raw.column: rows[raw.column]
        if types.get(raw.column) == raw.type
        else pa.nulls(rows.num_rows, arrow_type(raw.declared))
        for raw in old.schema.inputs
    }
    before, lines = old.features_as_of(pa.table(columns)), {}
    for feature in dataset.record_schema.features:
        was = before.get(feature.name)
        if feature.kind != "number" or feature.shape or was is None or was.ndim != 1:
            continue
        present = features.get(f"{feature.name}_missing", np.zeros(len(was))) == 0
        now, was = features[feature.name][present].astype(np.float64), was[present]
        if not len(now) or not np.ptp(now):
            lines[feature.name] = (1.0, float((was - now).mean()) if len(now) else 0.0)
            continue
        slope = float(np.cov(now, was, bias=True)[0, 1] / now.var())
        shift = float(was.mean(dtype=np.float64) - slope * now.mean())
        if slope > 0 and np.abs(now * slope + shift - was).max() <= 1e-2 * np.ptp(was):
            lines[feature.name] = (slope, shift)
    return lines


def _rescale_numbers(old: Weights, new: Weights, lines: dict[str, tuple[float, float]]) -> set[str]:
    """Put the old bins in the new transform's units. Returns the numbers that they don't suit."""
    (described, centres), (_, scales) = old["numbers/centre"], old["numbers/scale"]
    places = {segment.name: n for n, segment in enumerate(new["numbers/centre"][0].axes[0])}
    changed = set()
    for n, segment in enumerate(described.axes[0]):
        name = segment.name
        if name not in lines or name not in places:
            changed.add(name)
            continue
        slope, shift = lines[name]
        centres[n], scales[n] = (centres[n] - shift) / slope, scales[n] / slope
        centre, scale = (new[f"numbers/{key}"][1][places[name]] for key in ("centre", "scale"))
        # The bins are carried from night to night, so a number that drifts must get new ones.
        if abs(centre - centres[n]) > scales[n] or not 1 / 3 < scale / scales[n] < 3:
            changed.add(name)
    return changed


def _rescale_label(old: Weights, was: LabelInfo, now: LabelInfo) -> None:
    kernel, bias = old["heads/kernel"][1], old["heads/bias"][1]
    units = {each.name: each for each in objective_of(now).units()}
    for at, unit in enumerate(objective_of(was).units() if was.column == now.column else ()):
        if (new := units.get(unit.name)) and new.scale:
            kernel[..., at] *= unit.scale / new.scale
            bias[:, at] = (bias[:, at] * unit.scale + unit.centre - new.centre) / new.scale


def _labelled(weights: Weights) -> set[str]:
    """The features and classes that some weights belong to."""
    segments = (s for described, _ in weights.values() for axis in described.axes for s in axis)
    return {segment.feature or segment.name for segment in segments}


def _unmovable(new: Weights, dataset: Dataset, plan: Remapping) -> list[str]:
    """What was renumbered in a user's model, with no layer known to go by that numbering."""
    labelled, schema = _labelled(new), dataset.record_schema
    moved = [
        f.name
        for f in schema.features
        if f.id_kind == "token"
        and f.name not in labelled
        and not remapping.stays(plan.ids.get(f.name, remapping.NO_MOVES), f.cardinality or 0)
    ]
    if CLASSES not in labelled and not remapping.stays(plan.classes, len(schema.label.classes)):
        moved.append(schema.label.column)
    return moved


def _fresh_parts(dataset: Dataset, old: Card, plan: Remapping, unused: set[str]) -> Iterable[str]:
    known, schema = {feature.name for feature in old.record_schema.features}, dataset.record_schema
    for f in schema.features:
        is_lost = f.name not in known or f.name in plan.changed or f.name in unused
        if f.kind != "flag" and (is_lost or (f.kind == "id" and f.name not in plan.ids)):
            yield f"the feature {f.name!r}"
    if count := len(schema.label.classes) - len(plan.classes[0]):
        yield f"new classes ({count:,})"


def _new_tokens(dataset: Dataset, plan: Remapping) -> Iterable[str]:
    for f in dataset.record_schema.features:
        moves = plan.ids.get(f.name) if f.id_kind == "token" else None
        if moves and (count := (f.cardinality or 0) - len(moves[0])):
            yield f"new tokens of {f.name!r} ({count:,})"


def warm_start(
    context: JobContext, network: Network, dataset: Dataset, model_fingerprint: str
) -> bool:
    """Set the network's weights from a stored model, and say what could not be carried over.

    True if nothing but new tokens starts fresh.
    """
    store, say = context.store, context.reporter.info
    model, label = store.find(MODEL, model_fingerprint), dataset.record_schema.label
    if model is None:
        say(f"No warm start: the model {model_fingerprint[:12]} is no longer in the store.")
        return False
    damage, model = lost_files(store, model), gated(model)
    damage += faults(model.folder, (f for f in model.manifest.files if f.name == WEIGHTS))
    if damage:
        context.reporter.warn(f"No warm start: {damage[0]}.")
        return False
    index = read_document(model.path(WEIGHTS)) or {}
    variables = {each.name: variable for each, variable in named_weights(network.model)}
    new = {w.name: (w, np.array(variable.numpy())) for w, variable in named_weights(network.model)}
    with checked_export(model.path("saved_model"), context.reporter.warn) as folder:
        earlier, old = Card.read(folder), _read_weights(folder, index["weights"])
        ids, changed = _id_moves(store, dataset, earlier, folder), set()
        if "numbers/centre" in old and "numbers/centre" in new:
            lines = {feature.name: (1.0, 0.0) for feature in dataset.record_schema.features}
            if earlier.transform != dataset.transform:
                lines = _old_numbers(store, dataset, Exported(folder))
            changed = _rescale_numbers(old, new, lines)
    source, old_label = f"the model of {earlier.date}", earlier.record_schema.label
    if "heads/kernel" in old:
        _rescale_label(old, old_label, label)
    plan = Remapping(ids, remapping.by_name(label.classes, old_label.classes), changed)
    if network.kind == "custom" and (moved := _unmovable(new, dataset, plan)):
        say(
            f"No warm start from {source}: {moved[0]!r} is numbered differently now. Weights can "
            "follow only an Embedding that is called on one input, and a last Dense layer."
        )
        return False
    # A calendar feature may be one that the earlier model left out.
    unused = _labelled(new) - _labelled(old)
    fresh, carried = list(_fresh_parts(dataset, earlier, plan, unused)), 0
    for name, (described, values) in new.items():
        count = name in old and plan.apply(values, described.axes, old[name][1], old[name][0].axes)
        if count:
            variables[name].assign(values)
        elif (layer := f"the layer {name.split('/')[0]}") not in fresh:
            fresh.append(layer)
        carried += count
    share = carried / max(1, sum(values.size for _, values in new.values()))
    is_whole, fresh = not fresh, [*fresh, *_new_tokens(dataset, plan)]
    listed = ", ".join([*fresh[:8], *([f"{len(fresh) - 8} more"] if len(fresh) > 8 else [])])
    rest = f" These start fresh: {listed}." if fresh else ""
    say(f"Warm start from {source}: {share:.0%} of the weights carried over.{rest}")
    return is_whole
