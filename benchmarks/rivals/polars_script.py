"""The z-scores and vocabulary ids in Polars, held in memory and written as one Parquet file."""

import polars as pl

from benchmarks.rivals.job import Job


def _ids(name: str, tokens: pl.Series) -> pl.Expr:
    known = pl.int_range(2, len(tokens) + 2, dtype=pl.Int32, eager=True)
    ids = pl.col(name).replace_strict(tokens, known, default=1, return_dtype=pl.Int32)
    return pl.when(pl.col(name).is_null()).then(0).otherwise(ids).alias(name)


def main(job: Job) -> None:
    types = dict.fromkeys(job.numbers, pl.Float32) | dict.fromkeys(job.min_counts, pl.String)
    rows = pl.scan_csv(job.files, schema_overrides=types).collect()
    ranked = pl.collect_all(
        rows.lazy()
        .drop_nulls(name)
        .group_by(name)
        .len()
        .filter(pl.col("len") >= least)
        .sort("len", name, descending=[True, False])
        for name, least in job.min_counts.items()
    )
    features = [_ids(name, each[name]) for name, each in zip(job.min_counts, ranked, strict=True)]
    for name in job.numbers:
        values = pl.col(name)
        features.append(((values - values.mean()) / values.std(0)).fill_null(0))
        features.append(values.is_null().alias(f"{name}_missing"))
    output = f"{job.output}/features.parquet"
    rows.select(job.label, *features).write_parquet(output, compression="uncompressed")


if __name__ == "__main__":
    main(Job.from_arguments())
