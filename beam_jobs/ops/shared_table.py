"""One lookup table for all the small vocabularies of strings.

Saving a table, and each later load, takes tens of milliseconds whatever its size. A spec may have
hundreds. Here a key is the vocabulary's number, a colon and the token, and its value is the id.
The data job for 200 columns takes 10.5 s with it, and 14.1 s without.
"""

import uuid
import weakref

import tensorflow as tf
import tensorflow_transform as tft

_MOST_TOKENS = 20_000  # for a larger vocabulary, making the keys costs more than a table does


class _Table(tf.saved_model.experimental.TrackableResource):
    def __init__(self, files: list[tf.saved_model.Asset], firsts: list[int]) -> None:
        super().__init__()
        self._firsts = firsts
        self._files, self._name = files, f"vocabularies_{uuid.uuid4().hex}"

    def _create_resource(self) -> tf.Tensor:
        return tf.raw_ops.HashTableV2(
            key_dtype=tf.string, value_dtype=tf.int64, shared_name=self._name
        )

    def _initialize(self) -> tf.Operation:
        texts = tf.stack([tf.io.read_file(file.asset_path) for file in self._files])
        lines = tf.raw_ops.StringSplit(input=texts, delimiter="\n")
        numbers, places = tf.unstack(lines.indices, 2, axis=1)
        prefixes = tf.constant([f"{n}:" for n in range(len(self._files))])
        ids = tf.gather(tf.constant(self._firsts, tf.int64), numbers) + places
        return tf.raw_ops.LookupTableImportV2(  # a bare prefix is the key of a missing value
            table_handle=self.resource_handle,
            keys=tf.concat([prefixes, tf.gather(prefixes, numbers) + lines.values], 0),
            values=tf.pad(ids, [[len(self._files), 0]]),
        )


class SharedTable:
    """Every file is added first. Each trace of the graph then gets a table of its own."""

    def __init__(self) -> None:
        self._firsts: dict[str, int] = {}  # by file, the id of its first token
        self._tables: weakref.WeakKeyDictionary[tf.Graph, _Table] = weakref.WeakKeyDictionary()

    def __getstate__(self) -> dict[str, int]:
        return self._firsts

    def __setstate__(self, firsts: dict[str, int]) -> None:
        self._firsts, self._tables = firsts, weakref.WeakKeyDictionary()

    def add(self, path: str, tokens: int, first_id: int) -> int | None:
        """The number of a vocabulary in a text file, or None if it needs a table of its own."""
        if tokens > _MOST_TOKENS:
            return None
        self._firsts[path] = first_id
        return len(self._firsts) - 1

    def _table(self) -> _Table:
        graph = tf.compat.v1.get_default_graph()
        if graph not in self._tables:
            files = tft.make_and_track_object(self._assets, "small vocabularies").files
            with tf.init_scope():
                table = self._tables[graph] = _Table(files, list(self._firsts.values()))
                table._initialize()
        return self._tables[graph]

    def _assets(self) -> tf.Module:
        holder = tf.Module()
        holder.files = [tf.saved_model.Asset(path) for path in self._firsts]
        return holder

    def ids(self, number: int, unseen: int, tokens: tf.Tensor) -> tf.Tensor:
        found = tf.raw_ops.LookupTableFindV2(
            table_handle=self._table().resource_handle,
            keys=tf.strings.join([f"{number}:", tokens]),
            default_value=tf.constant(unseen, tf.int64),
        )
        found.set_shape(tokens.shape)
        return found
