"""Which of a task's chunks share a call to the graph."""

import random

import pytest

from tests.support.pipelines import FIRST_DAY, click_rows, read_records, write_csv, write_spec

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", range(20))
def test_each_chunk_is_in_one_bounded_call_with_the_others_of_its_file(seed):
    from beam_jobs.materialize.chunks import _calls, _reads
    from beam_jobs.materialize.shard_plan import Chunk

    rng, most = random.Random(seed), 6000
    chunks = [
        Chunk((f"file {rng.randrange(15)}",), "parts", "train", n, n + size, False, 100.0)
        for n in range(40)
        for size in [rng.choice([1, 50, 900, 3000])]
    ]
    reads = _reads(chunks, most)
    for read in reads:
        assert len({each.paths for each in read}) == 1
        assert sum(each.rows for each in read) <= most
    for paths in {each.paths for each in chunks}:
        fits = sum(each.rows for each in chunks if each.paths == paths) <= most
        assert (sum(read[0].paths == paths for read in reads) == 1) == fits
    calls = [[chunk for read in call for chunk in read] for call in _calls(reads, 4000)]
    assert sorted((c for call in calls for c in call), key=lambda each: each.start) == chunks
    assert all(0 < sum(each.rows for each in call) <= 4000 + 2048 for call in calls)


def test_a_shard_takes_rows_from_a_file_with_its_own_call_and_from_files_that_share_one(
    tmp_path, run_pipeline
):
    for seed, count in enumerate([4000, 300, 300]):
        rows = click_rows(FIRST_DAY, count, seed) | {"unused": ["x" * (1_200_000 // count)] * count}
        write_csv(tmp_path / f"data/{FIRST_DAY}/{seed}.csv", rows)
    split = {"validation": {"fraction": 0.1}, "test": {"fraction": 0.1}}
    spec = write_spec(tmp_path, source={"path": "data/{date}/*.csv"}, window=1, split=split)
    result = run_pipeline(spec, FIRST_DAY, until="materialize")
    assert sum(len(read_records(paths)) for paths in result.records.values()) == 4600
