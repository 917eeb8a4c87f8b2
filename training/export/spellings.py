"""How the training rows wrote the string columns that callers send."""

import pyarrow as pa

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.row_files import column, read_rows, row_paths
from pipeline_runtime.artifacts.summary import SUMMARY
from pipeline_runtime.sources.parsing.spellings import spelling_of
from pipeline_runtime.spec.read_options import Spelling
from pipeline_runtime.store.store import Store

_FILES = 8  # the newest are enough, since a program writes a column alike in all its files


def _tokens(values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        return values.dictionary
    return values.flatten() if pa.types.is_list(values.type) else values


def spellings(store: Store, dataset: Dataset) -> dict[str, Spelling]:
    sent = dataset.record_schema.request_columns
    names = [raw.column for raw in sent if raw.declared.element == "string"]
    trained = [each for each in dataset.partitions if names and each.role == "train"]
    recipes = (store.get(SUMMARY, each.summary).recipe for each in trained[-_FILES:])
    paths = [each for recipe in recipes for each in row_paths(store, recipe)][-_FILES:]
    tokens: dict[str, list[pa.Array]] = {name: [] for name in names}
    for table in map(read_rows, paths):
        for name in names:
            tokens[name].append(_tokens(column(table, name)))
    found = {n: spelling_of(pa.chunked_array(each, pa.string())) for n, each in tokens.items()}
    return {name: each for name, each in found.items() if each != Spelling()}
