"""The operators on text that a pattern would make slow. Each takes one pass over its input."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.spec.expressions.text_patterns import case_table

Slice = tuple[int, int | None]  # a start and a stop in characters, as Python takes them
Part = tuple[str, int]  # a separator, and a part's number from 1


def recased_in_arrow(text: pa.Array, case: str) -> pa.Array:
    coded, table = text.dictionary_encode(), case_table(case)
    distinct = [value.translate(table) for value in coded.dictionary.to_pylist()]
    return pa.array(distinct, pa.string()).take(coded.indices)


def recased_in_graph(tf: Any, text: Any, case: str) -> Any:
    old, new = np.array(list(case_table(case).items()), np.int32).T
    splits, codes = tf.raw_ops.UnicodeDecode(input=text, input_encoding="UTF-8")
    at = tf.raw_ops.LowerBound(sorted_inputs=old[None, :-1], values=codes[None])[0]
    codes = tf.where(tf.equal(tf.gather(old, at), codes), tf.gather(new, at), codes)
    encode = tf.raw_ops.UnicodeEncode
    return encode(input_values=codes, input_splits=splits, output_encoding="UTF-8")


def slice_in_arrow(text: pa.Array, part: Slice) -> pa.Array:
    return pc.utf8_slice_codeunits(text, *part)


def slice_in_graph(tf: Any, text: Any, part: Slice) -> Any:
    (start, stop), lengths = part, tf.strings.length(text, "UTF8_CHAR")
    first = tf.maximum(lengths + start, 0) if start < 0 else tf.minimum(lengths, start)
    end = lengths if stop is None else tf.minimum(lengths, stop)
    # TensorFlow refuses to start at the end of a text, so each gets one more character.
    return tf.strings.substr(text + " ", first, end - first, unit="UTF8_CHAR")


def part_in_arrow(text: pa.Array, part: Part) -> pa.Array:
    separator, number = part
    parts = pc.split_pattern(text, separator, max_splits=number)
    return pc.binary_join(pc.list_slice(parts, number - 1, number), "")


def part_in_graph(tf: Any, text: Any, part: Part) -> Any:
    separator, number = part
    places, parts, _ = tf.raw_ops.StringSplitV2(input=text, sep=separator, maxsplit=number)
    chosen = tf.where(tf.equal(places[:, 1], number - 1), parts, "")
    return tf.strings.unsorted_segment_join(chosen, places[:, 0], tf.size(text, tf.int64))
