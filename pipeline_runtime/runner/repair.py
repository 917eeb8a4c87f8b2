"""Before a run reuses artifacts: finds the damaged ones, and discards them to be made again."""

import functools
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from pipeline_runtime.artifacts.dataset import DATASET
from pipeline_runtime.artifacts.export import EXPORT
from pipeline_runtime.artifacts.model import MODEL
from pipeline_runtime.artifacts.records import RECORDS
from pipeline_runtime.artifacts.table import KINDS
from pipeline_runtime.errors import DataError
from pipeline_runtime.registry import exports
from pipeline_runtime.runner.run import Run
from pipeline_runtime.runner.steps.table import steps_of
from pipeline_runtime.sources.connectors import connect
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import DamagedDocument
from pipeline_runtime.store.fingerprint import ArtifactRef
from pipeline_runtime.store.integrity import Fault, faults
from pipeline_runtime.store.store import Artifact, Store

# Larger files are read only if they changed after their commit. Reading a whole window every night
# would undo the gain of reusing it.
_ALWAYS_READ_BYTES = 4 << 20
_SERVED = (MODEL.name, EXPORT.name)  # these may be restored from the serving folder


def repair(run: Run) -> None:
    while True:
        try:
            _repair_data(run)
            steps = steps_of(run.spec, run.options.until)
            if any(run.plan.model in refs for step in steps for refs in step.makes(run.plan)):
                _repair_model(run)
            return
        except DamagedDocument as error:
            if error.artifact is None:
                raise
            kind, fingerprint = error.artifact
            run.store.discard(kind, fingerprint)
            run.reporter.warn(f"{error.path} is damaged, so its {kind} artifact is made again.")
        finally:
            run.forget_plan()  # it may rest on artifacts that were discarded


def _is_suspect(artifact: Artifact, entry: files.FileInfo) -> bool:
    is_cheap = files.is_local(entry.path) and entry.size <= _ALWAYS_READ_BYTES
    return is_cheap or entry.changed > artifact.manifest.created.timestamp()


def _damage(store: Store, ref: ArtifactRef) -> list[Fault]:
    artifact = store.find(KINDS[ref.kind], ref.fingerprint)
    if artifact is None or not artifact.manifest.files:
        return []
    return faults(
        artifact.folder, artifact.manifest.files, functools.partial(_is_suspect, artifact)
    )


def _discard(
    run: Run, ref: ArtifactRef, damage: list[Fault], also: Iterable[ArtifactRef] = ()
) -> None:
    artifact = run.store.find(KINDS[ref.kind], ref.fingerprint)
    # If it is now in another folder, another run has made it again, and it is sound.
    if artifact and damage[0].path.startswith(artifact.folder):
        for each in (*also, ref):
            run.store.discard(each.kind, each.fingerprint)
        run.reporter.warn(f"{damage[0]}, so its {ref.kind} artifact is made again.")


def _require_raw_data(run: Run, ref: ArtifactRef, damage: list[Fault]) -> None:
    """To discard the rows of an expired day would drop it from history."""
    for each in (*run.plan.ingests, *run.plan.tables):
        partition = each.partition
        if each.rows == ref and partition.date and not partition.stored:
            source = connect(ReadOptions.of_partition(run.spec, partition.table))
            if not source.partitions([partition.date]):
                raise DataError(
                    f"Partition {partition.key}: its raw data has expired, and {damage[0]}. "
                    "Restore either, or list the day in `source.exclude`."
                )


def _repair_data(run: Run) -> None:
    store, plan = run.store, run.plan
    refs = list({w.fingerprint: w for w in plan.refs if w.kind not in _SERVED}.values())
    with ThreadPoolExecutor(8) as threads:
        found = list(threads.map(functools.partial(_damage, store), refs))
    for ref, damage in zip(refs, found, strict=True):
        if damage:
            _require_raw_data(run, ref, damage)
            _discard(run, ref, damage)
    # A dataset lists its shards by path, and records that are made again get new paths.
    if dataset := store.find(DATASET, plan.dataset.fingerprint):
        records = (store.find(RECORDS, member.records.fingerprint) for member in plan.members)
        held = {each.path(file.name) for each in records if each for file in each.manifest.files}
        shards = (shard for split in dataset.facts.shards.values() for shard in split)
        if any(store.path(shard.path) not in held for shard in shards):
            store.discard(DATASET.name, dataset.fingerprint)


def _repair_model(run: Run) -> None:
    store, plan = run.store, run.plan
    if model := store.find(MODEL, plan.model.fingerprint):
        damage = exports.lost_files(store, model)
        if not store.has(plan.verification):
            reference = (
                file for file in model.manifest.files if file.name.startswith("reference/")
            )
            damage += faults(model.folder, reference)
        if damage:
            _discard(run, plan.model, damage, [plan.verification])
        else:
            exports.restore(store, model, model.path(exports.EXPORT), run.reporter.warn)
    elif store.has(plan.verification):  # a model that is trained again must be verified again
        store.discard(plan.verification.kind, plan.verification.fingerprint)
    if plan.export and (export := store.find(EXPORT, plan.export.fingerprint)):
        if not store.has(plan.verification):
            store.discard(EXPORT.name, export.fingerprint)
        elif damage := exports.lost_files(store, export):
            _discard(run, plan.export, damage)
