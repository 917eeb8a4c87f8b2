"""Which of a task's chunks share a call to the graph."""

import random

import pytest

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
