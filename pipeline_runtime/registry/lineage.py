"""Where a model came from: STORE/NAME/registry/lineage/FINGERPRINT.json. It outlives the model."""

import functools
import os
from collections.abc import Iterator
from typing import Any

from pipeline_runtime.artifacts.model import MODEL
from pipeline_runtime.artifacts.partitions import InputFile, Partition
from pipeline_runtime.artifacts.summary import SUMMARY, RowSplit
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.planning.plan import Plan
from pipeline_runtime.secrets import redact
from pipeline_runtime.sources.connectors import Connector, State, connect
from pipeline_runtime.sources.connectors.files import state_of
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.masking import masked
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.spec.user_code import code_digests
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_document
from pipeline_runtime.store.store import Store


class Input(Frozen):
    partition: Partition
    role: str  # a split; or `statistics`, `history`, `immature`, `table` or `excluded`
    pattern: str | None  # what found its files; None unless it is whole files
    reason: str | None = None  # why it is excluded


class Exposure(Frozen):
    """Weights were fitted to the rows of this partition that `split` gives to training."""

    key: str
    digests: tuple[str, ...]
    split: RowSplit
    columns: dict[str, Column]  # those that `split` reads


class Lineage(Frozen):
    spec_path: str
    spec_text: str
    inputs: tuple[Input, ...]
    columns: dict[str, Column]  # as they were declared
    code: dict[str, str]  # the SHA-256 of each of the user's files, by path
    versions: dict[str, Any]
    exposures: tuple[Exposure, ...]  # its own, and those of the models that it started from


def _path(store: Store, model: str) -> str:
    return store.path("registry", "lineage", f"{model}.json")


def read(store: Store, model: str) -> Lineage:
    body = read_document(_path(store, model))
    if body is None:
        raise HeadraceError(f"{_path(store, model)} is missing. Restore it from a backup.")
    return Lineage.model_validate(body)


def _exposures(spec: Spec, store: Store, plan: Plan) -> Iterator[Exposure]:
    for member in plan.members:
        partition = member.ingest.partition
        if member.role == "train":
            summary = store.get(SUMMARY, member.ingest.summary.fingerprint)
            split = summary.facts.split or summary.recipe.split
            read_by_split = filter(None, (*split.key, split.validation.column, split.test.column))
            yield Exposure(
                key=partition.key,
                digests=tuple(file.digest for file in partition.files),
                split=split,
                columns={
                    name: spec.columns[name] for name in read_by_split if name in spec.columns
                },
            )
    # Days that have left the window are dropped, or a chain of warm starts would grow for ever.
    if (parent := MODEL.recipe_of(plan.model).warm_start) and files.exists(_path(store, parent)):
        keys = {member.ingest.key for member in plan.members}
        yield from (each for each in read(store, parent).exposures if each.key in keys)


def _pattern(spec: Spec, plan: Plan, partition: Partition) -> str | None:
    read_options = ReadOptions.of_partition(spec, partition.table)
    if partition.split:
        read_options = read_options.at(str(spec.split.holdouts[partition.split].path))
    pattern = connect(read_options).location(partition.date or plan.date)
    return pattern and redact(pattern)


def record(spec: Spec, store: Store, plan: Plan) -> None:
    """Of the plan's model, unless that is on record."""
    if files.exists(_path(store, plan.model.fingerprint)):
        return
    roles = {str(each.partition): "history" for each in plan.states}
    roles |= {each.key: "table" for each in plan.tables}
    roles |= {each.key: "statistics" for each in plan.fitted_on}
    roles |= {each.key: "immature" for each in plan.immature}
    reasons = {each.key: reason for each, reason in plan.excluded}
    roles |= dict.fromkeys(reasons, "excluded")
    roles |= {member.ingest.key: member.role for member in plan.members}
    user_files = filter(
        None, (spec.model.file, spec.preprocessing.file if spec.preprocessing else None)
    )
    lineage = Lineage(
        spec_path=spec.path,
        spec_text=masked(spec.text),
        columns=spec.all_columns,
        inputs=tuple(
            Input(
                partition=e.partition,
                role=roles[e.key],
                pattern=_pattern(spec, plan, e.partition),
                reason=reasons.get(e.key),
            )
            for e in (*plan.ingests, *plan.baseline, *plan.tables)
            if e.key in roles
        ),
        code={
            os.path.join(os.path.dirname(file), name): sha256
            for file in user_files
            for name, sha256 in code_digests(file).items()
        },
        versions=store.get(MODEL, plan.model.fingerprint).facts.versions,
        exposures=tuple({e.model_dump_json(): e for e in _exposures(spec, store, plan)}.values()),
    )
    files.create(
        _path(store, plan.model.fingerprint),
        encode_document(lineage.model_dump(mode="json", exclude_defaults=True)),
    )


def code_state(path: str, sha256: str) -> State:
    return state_of(InputFile(path=path, name=path, size=0, digest=sha256))


def input_states(spec: Spec, lineage: Lineage) -> Iterator[tuple[Input, str, State]]:
    """Each input as it is today, and each file that has since joined a partition."""
    known = {file.path for each in lineage.inputs for file in each.partition.files}

    @functools.cache
    def connector(table: str | None, has_pattern: bool) -> Connector:
        read_options = ReadOptions.of_partition(spec, table if table in spec.tables else None)
        # Files are looked for where the model's run found them, whatever the spec says today.
        marker = read_options.source.ready_marker
        return connect(read_options.at("", ready_marker=marker) if has_pattern else read_options)

    for each in lineage.inputs:
        source = connector(each.partition.table, bool(each.pattern))
        for path, state in source.states(each.partition, each.pattern):
            if state != "added" or path not in known:
                yield each, path, state
