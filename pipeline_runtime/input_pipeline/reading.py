"""Reads one worker's share of a split as chunks, wherever its shards lie."""

from collections.abc import Iterator, Sequence

import tensorflow as tf

from pipeline_runtime.input_pipeline.caching import Copies
from pipeline_runtime.input_pipeline.parsing import Parser, Tensors, copied, length
from pipeline_runtime.input_pipeline.shards import Part
from pipeline_runtime.store.store import Store

READERS = 16  # shards that are open at once


def between(
    chunks: tf.data.Dataset, start: tf.Tensor | int, stop: tf.Tensor | int
) -> tf.data.Dataset:
    """The rows from `start` up to `stop`."""

    def cut(passed: tf.Tensor, chunk: Tensors) -> tuple[tf.Tensor, tuple[tf.Tensor, Tensors]]:
        first, end = tf.maximum(start - passed, 0), tf.maximum(stop - passed, 0)
        kept = {key: values[first:end] for key, values in chunk.items()}
        return passed + length(chunk), (passed, kept)

    return (
        chunks.scan(tf.constant(0, tf.int64), cut)
        .take_while(lambda passed, _: passed < stop)
        .map(lambda _, chunk: copied(chunk))
        .filter(lambda chunk: length(chunk) > 0)
    )


class Reader:
    """Parts are known by their place in `parts`, so that a graph can choose among them."""

    def __init__(
        self,
        store: Store,
        parser: Parser,
        parts: Sequence[Part],
        copies: Copies | None = None,
        cache_bytes: float = 0,
    ) -> None:
        self.parts, self.parser, self._copies = parts, parser, copies
        self.rows = sum(part.rows for part in parts)
        self._paths = [store.path(part.shard.path) for part in parts]
        self._cache: str | None = None  # how the files of parsed parts are named, before a number
        self.width = max(1, min(READERS, len(parts)))
        if copies and sum(part.shard.size for part in parts) > cache_bytes:
            # Half of the cache is for the shards that come next.
            largest = max(part.shard.size for part in parts)
            self.width = max(1, min(self.width, int(cache_bytes / 2 / largest)))

    def paths(self, index: tf.Tensor, upcoming: tf.Tensor) -> tf.data.Dataset:
        """The part's local path, which stays valid until this dataset has been read past it."""
        copies, parts = self._copies, self.parts
        if copies is None:
            return tf.data.Dataset.from_tensors(
                tf.gather(tf.constant(self._paths, tf.string), index)
            )

        def lease(now: int, then: int) -> Iterator[str]:
            with copies.lease(parts[now].shard, parts[then].shard if then >= 0 else None) as path:
                yield path

        signature = tf.TensorSpec([], tf.string)
        return tf.data.Dataset.from_generator(
            lease, output_signature=signature, args=(index, upcoming)
        )

    def chunks(self, index: tf.Tensor, upcoming: tf.Tensor | int = -1) -> tf.data.Dataset:
        """One part's rows, in order. `upcoming` is the part that will take its place, or -1."""
        chunks = self.paths(index, upcoming).flat_map(self.parser.chunks)
        if any(part.rows < part.shard.rows for part in self.parts):
            bounds = tf.constant([[part.start, part.stop] for part in self.parts], tf.int64)
            chunks = between(chunks, bounds[index, 0], bounds[index, 1])
        return chunks.cache(self._cache + tf.strings.as_string(index)) if self._cache else chunks

    def in_order(self) -> tf.data.Dataset:
        count = len(self.parts)
        return tf.data.Dataset.range(count).flat_map(
            lambda index: self.chunks(index, tf.where(index + 1 < count, index + 1, -1))
        )

    def keep_parsed(self, prefix: str) -> None:
        """Parse every part to local disk now, and read from there from now on."""
        self._cache = prefix
        for _ in self.in_order():  # a cache is whole only once it has been read to its end
            pass
