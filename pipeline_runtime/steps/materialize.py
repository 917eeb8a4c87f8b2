"""Gathers a window's records into a dataset, and counts where its rows went."""

from pipeline_runtime.artifacts.dataset import Dataset, DatasetPartition, RowCounts, Shard
from pipeline_runtime.errors import DataError, HeadraceError
from pipeline_runtime.planning import catalog
from pipeline_runtime.planning.plan import Member, Plan
from pipeline_runtime.records.schema import Schema
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.split import SPLITS, SplitName
from pipeline_runtime.store.store import Store


def _counts(store: Store, member: Member) -> RowCounts:
    summary = store.find("summary", member.ingest.summary.fingerprint)
    return RowCounts(**summary.facts["counts"]).under(member.role) if summary else RowCounts()


def count_rows(store: Store, plan: Plan) -> RowCounts:
    """Of the partitions that have been ingested."""
    return RowCounts.total(_counts(store, member) for member in plan.members)


def require_rows(spec: Spec, counts: RowCounts) -> None:
    """Refuse an empty split, unless the spec asks for one."""
    found = (
        f"Of {counts.read:,} rows, {counts.rejected:,} were rejected and {counts.unlabelled:,} "
        f"have no label; {counts.train:,} are for training, {counts.validation:,} for validation "
        f"and {counts.test:,} for the test."
    )
    if not counts.train:
        wider = "raise `window`, " if spec.source.is_dated else ""
        raise DataError(
            f"The train split is empty. {found} Check `source` and `label`, {wider}or hold out "
            "less in `split`."
        )
    for name, part in spec.split.holdouts.items():
        if not getattr(counts, name) and part.fraction != 0:
            key = " or `split.key`" if part.fraction else ""
            raise DataError(
                f"The {name} split is empty. {found} Change `split.{name}`{key}, or do without "
                "it: {fraction: 0}."
            )


def assemble(spec: Spec, store: Store, plan: Plan) -> None:
    """Commit the plan's dataset, and make it the one that `load_dataset` finds for the date."""
    if not store.has(plan.dataset):
        store.draft(plan.dataset).commit([], _describe(spec, store, plan).model_dump(mode="json"))
    catalog.record_dataset(spec, store, plan.date, plan.dataset.fingerprint)


def _describe(spec: Spec, store: Store, plan: Plan) -> Dataset:
    shards: dict[SplitName, list[Shard]] = {name: [] for name in SPLITS}
    partitions = []
    for member in plan.members:
        records = store.get("records", member.records.fingerprint)
        folder = records.folder.removeprefix(f"{store.root}/")
        stored = {file.name: file for file in records.manifest.files}
        for shard in records.facts["shards"]:
            file = stored[shard["name"]]
            shards[shard["part"] if member.role == "train" else member.role].append(
                Shard(
                    path=f"{folder}/{file.name}",
                    rows=shard["rows"],
                    size=file.size,
                    crc32=file.crc32,
                    probe=f"{folder}/{shard['probe']}",
                )
            )
        ingest = member.ingest
        partitions.append(
            DatasetPartition(
                key=ingest.key,
                date=ingest.partition.date,
                role=member.role,
                rows=ingest.rows.fingerprint,
                summary=ingest.summary.fingerprint,
                records=member.records.fingerprint,
                counts=_counts(store, member),
            )
        )
    counts = RowCounts.total(each.counts for each in partitions)
    for name in SPLITS:
        if (held := sum(shard.rows for shard in shards[name])) != getattr(counts, name):
            raise HeadraceError(
                f"The {name} shards hold {held:,} rows, but ingest counted "
                f"{getattr(counts, name):,}. Delete {store.path('records')} and run again."
            )
    transform = store.get("transform", plan.transform.fingerprint)
    return Dataset(
        transform=transform.fingerprint,
        layout=spec.records.layout,
        compression=spec.records.compression,
        record_schema=Schema.model_validate(transform.facts["schema"]),
        shards={name: tuple(each) for name, each in shards.items()},
        partitions=tuple(partitions),
        counts=counts,
    )
