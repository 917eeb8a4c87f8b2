"""The order of training rows, which depends on nothing but the seed and the epoch.

An epoch shuffles the shards and reads them in groups. A group's shards are read side by side,
each at a pace in proportion to its rows, into pools. A pool is handed on in a random order.
Since nothing is left to timing, a position in the input is a number of rows.
"""

import tensorflow as tf

from pipeline_runtime.input_pipeline.parsing import Tensors, copied, length
from pipeline_runtime.input_pipeline.reading import Reader

# True for a row that is repeated to fill an epoch's last batch. No feature can have this name.
FILLER = "label_missing"
_ROUNDS_PER_POOL = 8


def ceil_div(number: tf.Tensor | int, divisor: tf.Tensor | int) -> tf.Tensor | int:
    return (number + divisor - 1) // divisor


def permutation(size: tf.Tensor | int, seed: tf.Tensor | int, salt: tf.Tensor | int) -> tf.Tensor:
    seeds = tf.stack([tf.convert_to_tensor(each, tf.int64) for each in (seed, salt)])
    return tf.random.experimental.stateless_shuffle(tf.range(size, dtype=tf.int64), seeds)


def into_pools(
    chunks: tf.data.Dataset, rows: tf.Tensor | int, pool_rows: int, offset: tf.Tensor | int = 0
) -> tf.data.Dataset:
    """Pairs of a pool's first position in the epoch, and its rows. Pools are about equal."""
    size = tf.cast(ceil_div(rows, ceil_div(rows, pool_rows)), tf.int64)
    return chunks.rebatch(size).enumerate().map(lambda n, pool: (offset + n * size, pool))


def mixed_pools(
    reader: Reader, pool_rows: int, seed: tf.Tensor, skip: tf.Tensor
) -> tf.data.Dataset:
    """An epoch's pools. Groups that end within the first `skip` rows are not read."""
    count = len(reader.parts)
    groups = ceil_div(count, reader.width)
    edges = tf.constant([count * group // groups for group in range(groups + 1)], tf.int64)
    rows = tf.constant([part.rows for part in reader.parts], tf.int64)
    order = permutation(count, seed, -1)
    later = tf.concat(
        [order[reader.width :], tf.fill([reader.width], tf.constant(-1, tf.int64))], 0
    )
    offsets = tf.gather(tf.concat([[0], tf.cumsum(tf.gather(rows, order))], 0), edges)

    def read(group: tf.Tensor) -> tf.data.Dataset:
        total = offsets[group + 1] - offsets[group]
        rounds = ceil_div(total * _ROUNDS_PER_POOL, pool_rows)

        def slices(place: tf.Tensor) -> tf.data.Dataset:
            chunks = reader.chunks(order[place], later[place])
            return chunks.rebatch(ceil_div(rows[order[place]], rounds)).map(copied)

        chunks = tf.data.Dataset.range(edges[group], edges[group + 1]).interleave(
            slices, reader.width, num_parallel_calls=tf.data.AUTOTUNE, deterministic=True
        )
        return into_pools(chunks, total, pool_rows, offsets[group])

    # The last group is always read: the rows that fill the last batch come from it.
    passed = tf.reduce_sum(tf.cast(offsets[1:-1] <= skip, tf.int64))
    return tf.data.Dataset.range(passed, groups).flat_map(read)


def deal(
    pool: Tensors,
    seed: tf.Tensor,
    offset: tf.Tensor,
    wanted: tuple[tf.Tensor, int],
    rows: int,
    piece: int,
) -> tf.data.Dataset:
    """Those rows of a pool whose positions in the epoch lie within `wanted`, shuffled.

    The epoch has `rows` rows. Its last pool starts over to supply any positions after that.
    """
    size = length(pool)
    order = permutation(size, seed, offset)
    start, stop = tf.maximum(wanted[0] - offset, 0), wanted[1] - offset
    stop = tf.where(offset + size < rows, tf.minimum(stop, size), stop)

    def take(first: tf.Tensor) -> Tensors:
        places = tf.range(first, tf.minimum(first + piece, stop))
        chosen = tf.gather(order, places % size)
        return {key: tf.gather(values, chosen) for key, values in pool.items()} | {
            FILLER: places >= size
        }

    return tf.data.Dataset.range(start, stop, piece).map(take, 2, deterministic=True)
