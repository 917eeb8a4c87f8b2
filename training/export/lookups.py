"""The start of an export's graph: from a caller's columns to all that the transform takes.

Each lookup is a sorted vector of key hashes, and one tensor per column with a last row for any
other key. They are variables of no fixed size, so a night's lookups can be put into an export by
rewriting its checkpoint, with no change to its graph or its weights.
"""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import tensorflow as tf

from pipeline_runtime.artifacts.lookups import LookupsFacts, LookupsRecipe
from pipeline_runtime.artifacts.row_files import column, read_table
from pipeline_runtime.artifacts.tfrecords.schema import RawInput, Schema
from pipeline_runtime.features.keys import day_number, micros, midnights
from pipeline_runtime.features.transform.tensors import (
    is_missing,
    missing_value,
    raw_tensor,
    tensor_spec,
)
from pipeline_runtime.spec.enrichment import DAYS_AHEAD, Lookup
from pipeline_runtime.spec.expressions.evaluate import TensorFlow, Values
from pipeline_runtime.store import files
from pipeline_runtime.store.store import Artifact

Tensors = dict[str, tf.Tensor]

_SALT = "__salt__"
_HASHES = "__hashes__"
_MIDNIGHTS = "__midnights__"  # those that begin the days of the horizon
_EMPTY = "This copy of the model has no lookups. Use the path that `headrace models --json` gives."


def _raw(schema: Schema, name: str) -> RawInput:
    return schema.on_the_way(name, "values")


def _slots(schema: Schema) -> Iterator[tuple[str, str]]:
    """Each variable's lookup and what it holds, in the order of the checkpoint."""
    for lookup in schema.lookups:
        yield from ((lookup.name, part) for part in (_SALT, _HASHES, *lookup.columns))
    if schema.enrichment and (schema.enrichment.entities or DAYS_AHEAD in schema.enrichment.made):
        yield "", _MIDNIGHTS


def _hash(salt: tf.Tensor, keys: Sequence[tf.Tensor]) -> tf.Tensor:
    texts = [key if key.dtype == tf.string else tf.strings.as_string(key) for key in keys]
    # With each length in the key, ("a:b", "c") and ("a", "b:c") differ.
    lengths = [tf.strings.as_string(tf.strings.length(text)) for text in texts[:-1]]
    return tf.strings.to_hash_bucket_fast(tf.strings.join([salt, *lengths, *texts], ":"), 2**63 - 1)


def unsized(value: tf.Tensor) -> tf.Variable:
    """A variable that a checkpoint may give any number of rows."""
    with tf.device("/CPU:0"):
        return tf.Variable(value, shape=[None, *value.shape[1:]], trainable=False)


def empty_index() -> tuple[tf.Variable, tf.Variable]:
    """A salt, and sorted hashes with a last one that matches nothing."""
    with tf.device("/CPU:0"):
        return tf.Variable("", trainable=False), unsized(tf.constant([-1], tf.int64))


def index_of(keys: Sequence[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor, np.ndarray]:
    """Those two for these keys, and the order of their rows, with one more for any other key."""
    salt, hashes = tf.constant("0"), np.zeros(0, np.int64)
    for salt in map(tf.constant, map(str, itertools.count())) if keys else ():
        if len(np.unique(hashes := _hash(salt, keys).numpy())) == len(hashes):  # none collide
            break
    order = np.append(np.argsort(hashes), len(hashes))
    return salt, tf.constant(np.append(hashes, -1)[order]), order


def places_of(salt: tf.Variable, index: tf.Variable, keys: Sequence[tf.Tensor]) -> tf.Tensor:
    """Each key's place in an index, or the last."""
    is_filled = tf.not_equal(salt, "")
    with tf.control_dependencies(
        [tf.raw_ops.Assert(condition=is_filled, data=[tf.constant(_EMPTY)])]
    ):
        wanted, hashes = _hash(salt.read_value(), keys), index.read_value()
    other = tf.size(hashes, tf.int64) - 1
    at = tf.minimum(tf.searchsorted(hashes[:-1], wanted, out_type=tf.int64), other)
    return tf.where(tf.equal(tf.gather(hashes, at), wanted), at, other)


def _missing(raw: RawInput, shape: Sequence[int] = ()) -> tf.Tensor:
    return tf.constant(missing_value(raw.dtype), raw.dtype, shape)


class MadeColumns:
    """An export tracks `variables` as `joined`. They start empty."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._held = {(name, part): self._empty(part) for name, part in _slots(schema)}
        self.variables = list(self._held.values())

    def _empty(self, part: str) -> tf.Variable:
        if part in (_SALT, _HASHES, _MIDNIGHTS):
            salt, numbers = empty_index()
            return salt if part == _SALT else numbers
        raw = _raw(self._schema, part)
        with tf.device("/CPU:0"):
            shape = tensor_spec(raw).shape
            return tf.Variable(_missing(raw, [n or 1 for n in shape]), shape=shape, trainable=False)

    def __call__(self, request: Mapping[str, tf.Tensor]) -> Tensors:
        """From the request's tensors by key, to those and the made ones by column."""
        schema, rules = self._schema, self._schema.enrichment
        found = {raw.column: request[raw.key] for raw in schema.given_columns}
        if rules is None:
            return found
        rows = tf.shape(next(iter(found.values())))[0]
        if rules.entities and rules.time:  # a request is for the cut-off that the lookups end with
            found[rules.time] = tf.fill([rows], self._held["", _MIDNIGHTS][0])
        lookups = {name: each for each in schema.lookups for name in each.columns}
        for name in (raw.column for raw in schema.made_at_serving):
            if name in lookups and name not in found:
                found |= self._look_up(lookups[name], found)
            elif name in rules.derive:
                found[name] = self._derive(name, found, rows)
            elif name == DAYS_AHEAD:  # a missing time is the least int, and so of the first day
                starts, times = self._held["", _MIDNIGHTS].read_value(), found[str(rules.time)]
                found[name] = tf.maximum(tf.searchsorted(starts, times, "right", tf.int64), 1)
        return found

    def _derive(self, name: str, columns: Tensors, rows: tf.Tensor) -> tf.Tensor:
        rules, raw = self._schema.enrichment, _raw(self._schema, name)
        assert rules
        expression = rules.derived(name)
        values = {
            each: _values(columns[each], rules.all_types[each]) for each in expression.columns
        }
        data, known = TensorFlow(tf, rows).evaluate(expression, values)
        data = data if raw.type == "string" else tf.cast(data, raw.dtype)
        return tf.where(known, data, _missing(raw))

    def _look_up(self, lookup: Lookup, columns: Tensors) -> Tensors:
        held = {part: each for (name, part), each in self._held.items() if name == lookup.name}
        at = places_of(held[_SALT], held[_HASHES], [columns[name] for name in lookup.keys])
        rules = self._schema.enrichment
        assert rules
        if (join := rules.tables.get(lookup.name)) and rules.expires(join):
            assert rules.time and join.max_age is not None
            now, theirs = columns[rules.time], tf.gather(held[f"{lookup.name}_{join.time}"], at)
            is_fresh = ~is_missing(now) & (now - theirs <= micros(join.max_age))
            at = tf.where(is_fresh, at, tf.size(held[_HASHES], tf.int64) - 1)
        return {name: tf.gather(held[name], at) for name in lookup.columns}


def _values(tensor: tf.Tensor, kind: str) -> Values:
    if kind == "float":
        return Values(tf.cast(tensor, tf.float64), ~is_missing(tensor))
    return Values(tf.not_equal(tensor, 0) if kind == "bool" else tensor, ~is_missing(tensor))


def _contents(
    schema: Schema, lookup: Lookup, stored: Artifact[LookupsRecipe, LookupsFacts]
) -> Tensors:
    rules = stored.recipe.rules
    name = rules.group_of(lookup.name) if lookup.name in rules.history else lookup.name
    listed = stored.facts.lookups[name]
    default = read_table(stored.path(listed.default))
    keys = []
    if tables := [read_table(stored.path(name)) for name in listed.files]:
        whole = pa.concat_tables(tables)
        keys = [raw_tensor(column(whole, name), _raw(schema, name)) for name in lookup.keys]
    salt, hashes, order = index_of(keys)
    found = {_SALT: salt, _HASHES: hashes}
    for name in lookup.columns:
        values = pa.concat_arrays([column(table, name) for table in (*tables, default)])
        found[name] = raw_tensor(values.take(order), _raw(schema, name))
    return found


def fill_lookups(
    folder: str, schema: Schema, stored: Artifact[LookupsRecipe, LookupsFacts]
) -> None:
    """Put these lookups into the export in a local folder."""
    contents = {lookup.name: _contents(schema, lookup, stored) for lookup in schema.lookups}
    if (rules := schema.enrichment) and stored.recipe.day:
        days = day_number(stored.recipe.day) + 1 + np.arange(rules.horizon.days)
        contents[""] = {_MIDNIGHTS: tf.constant(midnights(rules, days))}
    rewrite_variables(folder, "joined", [contents[name][part] for name, part in _slots(schema)])


def rewrite_variables(folder: str, attribute: str, values: Sequence[tf.Tensor]) -> None:
    """Give new values to a list of an export's variables."""
    prefix = os.path.join(folder, "variables", "variables")
    reader = tf.train.load_checkpoint(prefix)
    types = reader.get_variable_to_dtype_map()
    tensors = {name: tf.constant(reader.get_tensor(name), dtype) for name, dtype in types.items()}
    for place, value in enumerate(values):
        tensors[f"{attribute}/{place}/.ATTRIBUTES/VARIABLE_VALUE"] = value
    files.remove(os.path.dirname(prefix))
    files.remove(os.path.join(folder, "fingerprint.pb"))  # it describes the old checkpoint
    tf.raw_ops.SaveV2(
        prefix=prefix,
        tensor_names=list(tensors),
        shape_and_slices=[""] * len(tensors),
        tensors=list(tensors.values()),
    )
