"""The files of a `rows` artifact: typed rows, as Arrow IPC.

A file holds the declared columns, strings as dictionaries, and each row's source file and line.
A summary holds one byte per row of each file: the part that the row fell into.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline_runtime.artifacts.dataset import DatasetPartition
from pipeline_runtime.artifacts.enriched import ENRICHED
from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.artifacts.summary import SUMMARY, SummaryArtifact, SummaryRecipe
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.spec.split import SPLITS, SplitName
from pipeline_runtime.store import files
from pipeline_runtime.store.store import OutputFolder, Store, StoredFile

FILE = "__file__"  # the column that names each row's source file
LINE = "__line__"  # and its line there
# A row's part is its split's index in SPLITS, or one of these.
UNLABELLED = 3
REJECTED = 4
FILTERED = 5
SAMPLED_OUT = 6
IMMATURE = 7
PARTS = (*SPLITS, "unlabelled", "rejected", "filtered", "sampled_out", "immature")
_WRITE_BYTES = 1 << 20
_FEW_ROWS = 10_000


def write_table(output_folder: OutputFolder, name: str, table: pa.Table) -> StoredFile:
    with (
        output_folder.open(name) as file,
        pa.output_stream(pa.PythonFile(file, "w"), buffer_size=_WRITE_BYTES) as sink,
        pa.ipc.new_file(sink, table.schema) as writer,
    ):
        writer.write_table(table.combine_chunks())
    return file.stored


def open_arrow(path: str) -> pa.ipc.RecordBatchFileReader:
    """Local files are mapped, so only the columns that are used are read."""
    try:
        local = files.is_local(path)
        return pa.ipc.open_file(pa.memory_map(path) if local else files.read_bytes(path))
    except (pa.ArrowInvalid, FileNotFoundError):
        raise HeadraceError(
            f"{path} is missing or damaged. Start the run again, which makes it anew."
        ) from None


def read_table(path: str) -> pa.Table:
    return open_arrow(path).read_all()


def column(table: pa.Table, name: str) -> pa.Array:
    chunked = table.column(name)
    return chunked.chunk(0) if chunked.num_chunks == 1 else chunked.combine_chunks()


def codes(array: pa.DictionaryArray) -> NDArray[np.intp]:
    """Each row's place in the dictionary, or the dictionary's length where it is missing."""
    indices, (validity, data) = array.indices, array.indices.buffers()
    if not len(array):
        return np.zeros(0, np.intp)
    span = slice(indices.offset, indices.offset + len(indices))
    found = np.frombuffer(data, f"i{indices.type.byte_width}", span.stop)[span].astype(np.intp)
    if indices.null_count:  # Arrow's `fill_null` takes several times as long
        bits = np.unpackbits(np.frombuffer(validity, np.uint8), None, span.stop, "little")
        found[np.flatnonzero(bits[span] == 0)] = len(array.dictionary)
    return found


def plain(array: pa.Array) -> pa.Array:
    """The array without dictionary encoding."""
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def plain_table(table: pa.Table) -> pa.Table:
    """Chunks are decoded before they are joined, so that their dictionaries need no merging."""
    columns = (
        each.cast(each.type.value_type) if pa.types.is_dictionary(each.type) else each
        for each in table.columns
    )
    return pa.table(list(columns), table.column_names).combine_chunks()


def filtered(table: pa.Table, wanted: NDArray[np.bool_]) -> pa.Table:
    """`Table.filter` moves values one by one. A column's own filter copies whole runs.

    With `codes` and the hash of strings of one length, it takes 120 small days from 13.4 s to 12.2.
    """
    if wanted.all():
        return table
    if len(wanted) < _FEW_ROWS or wanted.mean() < 0.5:
        return table.take(np.flatnonzero(wanted))
    mask = pa.array(wanted)
    return pa.table({name: column(table, name).filter(mask) for name in table.column_names})


def read_rows(paths: Sequence[str]) -> pa.Table:
    """A file of typed rows, beside the file of their made columns if they have one."""
    tables = [read_table(path) for path in paths]
    if len(tables) == 1:
        return tables[0]
    return pa.table({name: table[name] for table in tables for name in table.column_names})


def read_parts(path: str, *, is_sampled: bool = False) -> NDArray[np.uint8]:
    """Only the records of a training day are sampled. All else takes every training row."""
    parts = np.frombuffer(files.read_bytes(path), np.uint8)
    return parts if is_sampled else parts * (parts != SAMPLED_OUT)


def row_paths(store: Store, recipe: SummaryRecipe) -> list[tuple[str, ...]]:
    """What `read_rows` takes, for each file of the rows that a summary describes."""
    rows = store.get(ROWS, recipe.rows)
    paths = [[rows.path(file.name) for file in rows.facts.row_files]]
    if recipe.enriched:
        enriched = store.get(ENRICHED, recipe.enriched)
        paths.append([enriched.path(name) for name in enriched.facts.row_files])
    return list(zip(*paths, strict=True))


def row_files(store: Store, summary: SummaryArtifact) -> list[tuple[tuple[str, ...], str]]:
    """Those paths, each with that of the file which holds the rows' parts."""
    pairs = zip(row_paths(store, summary.recipe), summary.facts.row_files, strict=True)
    return [(paths, summary.path(own.parts)) for paths, own in pairs]


def read_split(
    store: Store,
    partition: DatasetPartition,
    split: SplitName,
    columns: Sequence[str] | None = None,
) -> Iterator[pa.Table]:
    """A partition's typed raw rows in one split of a dataset, a file at a time."""
    if partition.role not in ("train", split):
        return
    for paths, parts_path in row_files(store, store.get(SUMMARY, partition.summary)):
        parts = read_parts(parts_path)
        wanted = parts == SPLITS.index(split) if partition.role == "train" else parts < UNLABELLED
        if wanted.any():
            table = read_rows(paths)
            yield plain_table(table.select(columns or table.column_names).filter(wanted))
