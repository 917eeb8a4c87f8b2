"""Assembles the input pipelines of one dataset: read, parse, cache, shuffle, batch, prefetch."""

import atexit
import functools
import os
from typing import Self

import numpy as np
import tensorflow as tf

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.cpus import cores
from pipeline_runtime.errors import DataError, HeadraceError, SpecError
from pipeline_runtime.input_pipeline.caching import Copies, Scratch
from pipeline_runtime.input_pipeline.images import augment_images, decode_images
from pipeline_runtime.input_pipeline.masking import Masking
from pipeline_runtime.input_pipeline.parsing import (
    CHUNK_BYTES,
    Parser,
    Tensors,
    bytes_key,
    plain_graph,
)
from pipeline_runtime.input_pipeline.reading import READERS, Reader
from pipeline_runtime.input_pipeline.service import ServedEpochs
from pipeline_runtime.input_pipeline.shards import share
from pipeline_runtime.input_pipeline.shuffling import FILLER, deal, into_pools, mixed_pools
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.spec.split import SplitName
from pipeline_runtime.spec.training import Augment
from pipeline_runtime.store import files

_MB = 1 << 20
_POOLS = 3  # one being dealt, one being filled, and the chunks that it is filled from
# Small rows count as this large, which makes the default pool 65,536 rows. A pool that outgrows the
# CPU's cache is dealt more slowly, and the rows were already shuffled when they were written.
_LEAST_ROW_BYTES = 480
_AHEAD_BYTES = 8 * _MB
# The limits of the sample of training rows, which is held in memory.
_SAMPLE_ROWS = 20_000
_SAMPLE_BYTES = 64 * _MB


class Feed:
    """One worker's input. Batches are dicts by feature name, with `label` and `label_weight`."""

    def __init__(
        self, context: JobContext, dataset: Dataset, worker: int = 0, workers: int = 1
    ) -> None:
        store, settings = context.store, context.spec.training
        self._store, self._settings, self._reporter = store, settings, context.reporter
        self._dataset = dataset
        self._worker, self._workers = worker, workers
        self._parser = Parser(dataset)
        self._images = [each for each in dataset.record_schema.features if each.kind == "image"]
        pixels = sum(
            each.image_size[0] * each.image_size[1] for each in self._images if each.image_size
        )
        self._decoded_bytes = self._parser.row_bytes + pixels * 3 * 4
        self._readers: dict[SplitName, Reader] = {}
        remote = not files.is_local(store.root)
        if remote and settings.data_service:
            raise SpecError(
                f"The data service's workers can't read {store.root}. Use a store on a shared "
                "disk, or drop `training.data_service`."
            )
        self._scratch = Scratch(settings.cache_dir) if remote or settings.cache == "disk" else None
        limit = settings.cache_mb * _MB
        self._copies = Copies(store, self._scratch, limit) if self._scratch and remote else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        """Remove the local cache, and give TensorFlow's errors in reading their cause."""
        if self._copies:
            self._copies.close()
        if self._scratch:
            self._scratch.remove()
        if isinstance(error, tf.errors.OpError) and self._copies and self._copies.error:
            raise self._copies.error from error
        if isinstance(error, tf.errors.DataLossError):
            raise DataError(
                f"A shard in {self._store.path('records')} is damaged. Delete that folder and "
                f"{self._store.path('dataset')}, then run again. {_cause(error)}"
            ) from error
        if isinstance(error, tf.errors.UnavailableError | tf.errors.AbortedError):
            raise HeadraceError(
                f"Training lost another process that it needs. Start them all again; it goes on "
                f"from its last checkpoint. {_cause(error)}"
            ) from error

    def keep_until_exit(self) -> None:
        """For pipelines that outlive the feed: nothing tells when their last iterator is done."""
        if self._scratch:
            atexit.register(Scratch.remove, self._scratch)

    @plain_graph
    def reader(self, split: SplitName) -> Reader:
        if split not in self._readers:
            reader = self._readers[split] = self.open_share(split, self._worker, self._workers)
            if self._settings.cache == "disk" and self._scratch and split != "test":
                reader.keep_parsed(os.path.join(self._scratch.path, split))
        return self._readers[split]

    def in_memory(self, split: SplitName) -> bool:
        """Whether the split is kept in memory, with its images decoded."""
        settings = self._settings
        size = self._dataset.counts.model_dump()[split] / self._workers * self._decoded_bytes
        fits = size <= settings.shuffle_mb * _MB / (1 if split == "train" else _POOLS)
        return settings.cache == "memory" or (
            settings.cache == "auto" and fits and not settings.data_service
        )

    @plain_graph
    def in_order(self, split: SplitName, batch_size: int) -> tf.data.Dataset:
        """Every row once, as stored."""
        reader = self.reader(split)
        batches = self._batched(reader.in_order(), batch_size)
        return self._counted(batches, batch_size, -(-reader.rows // batch_size))

    @plain_graph
    def shuffled(self, batch_size: int) -> tf.data.Dataset:
        """One epoch of training rows, in another order each time that it is read."""
        rows = self._prepared().rows
        if self._settings.drop_remainder:
            rows -= rows % batch_size

        def epoch(key: tf.Tensor) -> tf.data.Dataset:
            epochs = tf.data.Dataset.from_tensors((key, tf.constant(0, tf.int64)))
            batches = self._finish(self._batched(self.dealt(epochs, rows), batch_size), key)
            return batches.map(lambda batch: {k: v for k, v in batch.items() if k != FILLER})

        keys = tf.data.Dataset.random(self._settings.seed, rerandomize_each_iteration=True)
        return self._counted(keys.take(1).flat_map(epoch), batch_size, -(-rows // batch_size))

    @plain_graph
    def endless(self, batch_size: int, per_epoch: int, done: int = 0) -> tf.data.Dataset:
        """Epoch after epoch of `per_epoch` full batches, less the first `done` batches.

        Rows that only fill a batch are marked under FILLER.
        """
        self._prepared()
        first, skip = divmod(done, per_epoch)
        epochs = tf.data.Dataset.counter(first).map(
            lambda epoch: (epoch, tf.cast(epoch == first, tf.int64) * skip * batch_size)
        )
        batches = self._batched(self.dealt(epochs, per_epoch * batch_size), batch_size, full=True)
        return self._counted(self._finish(batches, done), batch_size, tf.data.INFINITE_CARDINALITY)

    @plain_graph
    def sample(self) -> dict[str, np.ndarray]:
        """Some training rows: the same ones for every worker and seed."""
        whole = self.open_share("train") if self._workers > 1 else self.reader("train")
        rows = max(1, min(whole.rows, _SAMPLE_ROWS, _SAMPLE_BYTES // self._decoded_bytes))
        zero = tf.constant(0, tf.int64)
        if self._workers == 1 and self.in_memory("train"):
            (pool,) = self._memory  # reading it to its end fills the cache
        else:
            _, pool = next(iter(mixed_pools(whole, rows, zero, zero)))
        chunk = deal(pool, zero, zero, (zero, rows), whole.rows + 1, rows).get_single_element()
        return {
            name: values.numpy()
            for name, values in self._complete(*self._parser.unpack(chunk)).items()
        }

    @plain_graph
    def dealt(self, epochs: tf.data.Dataset, rows: int) -> tf.data.Dataset:
        """Shuffled chunks, for pairs of an epoch's key and how many of its `rows` to skip."""
        reader = self.reader("train")
        piece = max(1, min(8192, CHUNK_BYTES // self._held_bytes()))

        def pools(key: tf.Tensor, skip: tf.Tensor) -> tf.data.Dataset:
            seed = tf.bitwise.bitwise_xor(key, self._stream)
            return self._pools(seed, skip).map(lambda offset, pool: (seed, skip, offset, pool))

        # The next pool fills while this one is dealt, also across the end of an epoch.
        return (
            epochs.flat_map(pools)
            .prefetch(1)
            .flat_map(
                lambda seed, skip, offset, pool: deal(
                    pool, seed, offset, (skip, rows), reader.rows, piece
                )
            )
        )

    @property
    def pool_rows(self) -> int:
        """How many rows are shuffled together, where they are not all in memory."""
        held = max(self._held_bytes(), _LEAST_ROW_BYTES)
        return max(1, int(self._settings.shuffle_mb * _MB / _POOLS / held))

    @property
    def _stream(self) -> int:
        """High bits for seeds, which differ by the spec's seed and by worker."""
        return (
            int(np.random.SeedSequence([self._settings.seed, self._worker]).generate_state(1)[0])
            << 31
        )

    def open_share(self, split: SplitName, worker: int = 0, workers: int = 1) -> Reader:
        parts = share(self._dataset.shards[split], worker, workers)
        return Reader(self._store, self._parser, parts, self._copies, self._settings.cache_mb * _MB)

    def _prepared(self) -> Reader:
        """Make, outside any graph, what the training pipeline shares among its epochs."""
        _ = self._masking, self.in_memory("train") and self._memory
        return self.reader("train")

    @functools.cached_property
    def _masking(self) -> Masking:
        return Masking(self._store, self._dataset, self._settings.feature_masking)

    @functools.cached_property
    def _memory(self) -> tf.data.Dataset:
        """All training rows as one pool. It is cached before the shuffle, so epochs differ."""
        reader = self.reader("train")
        chunks = reader.in_order().map(self._decoded, tf.data.AUTOTUNE, deterministic=True)
        return chunks.rebatch(reader.rows).cache()

    def _held_bytes(self) -> int:
        decoded = self.in_memory("train") or self._settings.data_service
        return self._decoded_bytes if decoded else self._parser.row_bytes

    def _pools(self, seed: tf.Tensor, skip: tf.Tensor) -> tf.data.Dataset:
        reader, settings = self.reader("train"), self._settings
        if self.in_memory("train"):
            return self._memory.enumerate()
        pool_rows = self.pool_rows
        if not settings.data_service:
            return mixed_pools(reader, pool_rows, seed, skip)
        served = ServedEpochs(settings.data_service, reader, self._decoded, self._reporter)
        return into_pools(served.chunks(seed), reader.rows, pool_rows)

    def _decoded(self, chunk: Tensors) -> Tensors:
        keys = {bytes_key(image.name): image for image in self._images}
        return {
            key: decode_images(values, keys[key])
            if key in keys and values.dtype == tf.string
            else values
            for key, values in chunk.items()
        }

    def _batched(
        self, chunks: tf.data.Dataset, size: int, *, full: bool = False
    ) -> tf.data.Dataset:
        """Batches of features. Unpacking whole chunks first spreads each op's fixed cost."""

        def unpack(chunk: Tensors) -> Tensors | tuple[Tensors, Tensors]:
            fixed, rest = self._parser.unpack(chunk)
            return fixed | rest if self._parser.is_fixed else (fixed, rest)

        batches = chunks.map(unpack, tf.data.AUTOTUNE, deterministic=True).rebatch(size, full)
        if self._parser.is_fixed:
            return batches
        return batches.map(self._complete, tf.data.AUTOTUNE, deterministic=True)

    def _complete(self, fixed: Tensors, rest: Tensors) -> Tensors:
        marks = {FILLER: rest[FILLER]} if FILLER in rest else {}
        return fixed | self._parser.uneven(self._decoded(rest)) | marks

    def _finish(self, batches: tf.data.Dataset, first: tf.Tensor | int) -> tf.data.Dataset:
        """Change training batches at random. A batch's number is its seed."""
        settings = self._settings
        augmented = self._images if settings.augment != Augment() else []

        def change(number: tf.Tensor, batch: Tensors) -> Tensors:
            def seed(use: int) -> tf.Tensor:
                return tf.stack([tf.constant(self._stream + use, tf.int64), number])

            return self._masking(batch, seed(0)) | {
                image.name: augment_images(batch[image.name], settings.augment, seed(use))
                for use, image in enumerate(augmented, 1)
            }

        if not (augmented or settings.feature_masking):
            return batches
        return batches.enumerate(first).map(change, tf.data.AUTOTUNE, deterministic=True)

    def _counted(self, batches: tf.data.Dataset, size: int, count: int) -> tf.data.Dataset:
        batches = batches.apply(tf.data.experimental.assert_cardinality(count))
        options = tf.data.Options()
        options.experimental_optimization.map_parallelization = False  # each map has chosen
        if self._copies or self._settings.data_service:
            # Waiting for the network holds a thread, which must not be one of the model's.
            options.threading.private_threadpool_size = cores() + READERS
        # Batches are cut from chunks in bursts, and AUTOTUNE's buffer starts too small for one.
        ahead = max(2, min(64, _AHEAD_BYTES // (size * self._decoded_bytes)))
        return batches.prefetch(ahead).with_options(options)


def _cause(error: tf.errors.OpError) -> str:
    lines = [
        line.strip() for line in error.message.splitlines() if "[[" not in line and line.strip()
    ]
    return f"TensorFlow said: {lines[-1] if lines else type(error).__name__}"
