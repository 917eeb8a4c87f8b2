"""The materialize step: each partition's TFRecords, gathered into the run's dataset."""

from typing import Any, get_args

from pipeline_runtime.artifacts.dataset import DATASET, Dataset, DatasetPartition, Shard
from pipeline_runtime.artifacts.records import RECORDS
from pipeline_runtime.artifacts.summary import RowCounts
from pipeline_runtime.artifacts.transform import TRANSFORM
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.planning import catalog
from pipeline_runtime.planning.plan import Member, Plan
from pipeline_runtime.runner.processes.job import Job
from pipeline_runtime.runner.run import Run, StepResult
from pipeline_runtime.runner.steps.step import Step
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.split import SPLITS, Role
from pipeline_runtime.store.fingerprint import ArtifactRef
from pipeline_runtime.store.store import Store


class Materialize(Job[None]):
    child = "beam"
    function = "beam_jobs.materialize.job:materialize"

    refs: list[ArtifactRef]


def materialize(run: Run) -> StepResult:
    spec, store, plan = run.spec, run.store, run.plan
    records = [member.records for member in plan.members]
    yield from run.ensure(records, lambda refs: run.call(Materialize(refs=refs)))
    if not store.has(plan.dataset):
        store.draft(DATASET, plan.dataset).commit([], _describe(spec, store, plan))
    catalog.record_dataset(spec, store, plan.date, plan.dataset.fingerprint)


def dataset_partition(store: Store, member: Member) -> DatasetPartition:
    return DatasetPartition(
        key=member.ingest.key,
        date=member.ingest.partition.date,
        role=member.role,
        rows=member.ingest.rows.fingerprint,
        summary=member.ingest.summary.fingerprint,
        records=member.records.fingerprint,
        counts=member.count_rows(store),
    )


def _describe(spec: Spec, store: Store, plan: Plan) -> Dataset:
    shards: dict[Role, list[Shard]] = {name: [] for name in get_args(Role)}
    for member in plan.members:
        records = store.get(RECORDS, member.records.fingerprint)
        folder = records.folder.removeprefix(f"{store.root}/")
        stored = {file.name: file for file in records.manifest.files}
        for shard in records.facts.shards:
            file = stored[shard.name]
            shards[shard.part if member.role == "train" else member.role].append(
                Shard(
                    path=f"{folder}/{file.name}",
                    rows=shard.rows,
                    size=file.size,
                    crc32=file.crc32,
                    probe=f"{folder}/{shard.probe}",
                )
            )
    partitions = [dataset_partition(store, member) for member in plan.members]
    counts = RowCounts.total(each.counts for each in partitions)
    for name in SPLITS:
        if (held := sum(each.rows for each in shards[name])) != getattr(counts, name):
            raise HeadraceError(
                f"The {name} shards hold {held:,} rows, but ingest counted "
                f"{getattr(counts, name):,}. Delete {store.path('records')} and run again."
            )
    transform = store.get(TRANSFORM, plan.transform.fingerprint)
    return Dataset(
        transform=transform.fingerprint,
        layout=spec.records.layout,
        compression=spec.records.compression,
        record_schema=transform.facts.record_schema,
        shards={name: tuple(shards[name]) for name in SPLITS},
        gap=tuple(shards["gap"]),
        partitions=tuple(partitions),
        counts=counts,
    )


def _result_fields(run: Run) -> dict[str, Any]:
    shards = Dataset.open(run.store, run.plan.dataset.fingerprint).shards
    paths = {name: [run.store.path(each.path) for each in shards.get(name, ())] for name in SPLITS}
    return {"records": paths}


STEP = Step(
    "materialize",
    "Writes TFRecords through that graph, and emits the records asset.",
    materialize,
    Materialize,
    makes=lambda plan: [[member.records] for member in plan.members],
    result_fields=_result_fields,
    asset="records",
)
