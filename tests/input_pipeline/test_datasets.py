"""The input pipeline, followed row by row."""

import os
import uuid

import numpy as np
import pytest

from pipeline_runtime.errors import DataError, SpecError
from pipeline_runtime.store import files
from tests.support.datasets import columns_of, context_for, photo, write_dataset

pytestmark = pytest.mark.slow

SHARDS = (300, 7, 150, 1, 243)  # 701 rows
STREAM = {"cache": "none", "shuffle_mb": 0.01}  # pools of about 140 rows
EVERY_ROW = list(range(1, 702))


def open_feed(stored, worker=0, workers=1, **training):
    from pipeline_runtime.input_pipeline.datasets import Feed

    context = context_for(stored[0], **training)
    return Feed(context, stored[1], worker, workers)


def column(batches, name="row"):
    return np.concatenate([batch[name] for batch in batches]).tolist()


def real_rows(batches):
    from pipeline_runtime.input_pipeline.shuffling import FILLER

    return [row for batch in batches for row in batch["row"][~batch[FILLER]].tolist()]


def first(dataset, count):
    return list(dataset.take(count).as_numpy_iterator())


@pytest.fixture(scope="module", params=["rows", "blocks"])
def stored(request, tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("plain"), SHARDS, layout=request.param)


@pytest.fixture(scope="module", params=[("rows", "gzip"), ("blocks", "zlib")], ids="-".join)
def rich(request, tmp_path_factory):
    layout, compression = request.param
    folder = tmp_path_factory.mktemp("rich")
    return write_dataset(
        folder, (50, 43), layout=layout, compression=compression, rich=True, weighted=True
    )


@pytest.mark.parametrize("keys", [STREAM, {"cache": "memory"}, STREAM | {"cache": "disk"}], ids=str)
def test_each_epoch_has_every_row_once_in_a_new_order(stored, keys):
    with open_feed(stored, **keys) as feed:
        batches = first(feed.endless(64, 11), 22)
    assert {len(batch["row"]) for batch in batches} == {64}
    one, two = real_rows(batches[:11]), real_rows(batches[11:])
    assert sorted(one) == sorted(two) == EVERY_ROW
    assert one != two
    # The shards are sorted by label, and so is the whole.
    assert 0.15 < np.mean(batches[0]["label"]) < 0.85
    assert "undeclared" not in batches[0]


def test_any_position_goes_on_as_the_unbroken_input_does(tmp_path):
    many = write_dataset(tmp_path, [1 + n * 7 % 23 for n in range(40)], layout="blocks")
    steps = -(-many[1].counts.train // 32)
    feed = open_feed(many, **STREAM, feature_masking={"row": 0.2})
    whole = first(feed.endless(32, steps), 2 * steps)
    for done in (1, steps // 2, steps - 1, steps + 1):
        assert column(first(feed.endless(32, steps, done), 2 * steps - done)) == column(
            whole[done:]
        )


def test_the_seed_decides_the_batches(stored):
    same, again, other = (
        column(open_feed(stored, **STREAM, seed=s).shuffled(50)) for s in (1, 1, 2)
    )
    assert same == again != other


@pytest.mark.parametrize("workers", [2, 7])
def test_workers_share_uneven_shards_evenly(stored, workers):
    from pipeline_runtime.input_pipeline.shards import share

    shards = stored[1].shards["train"]
    sizes = [sum(part.rows for part in share(shards, n, workers)) for n in range(workers)]
    assert sum(sizes) == 701 and max(sizes) - min(sizes) <= 1
    if workers == 2:
        feeds = [open_feed(stored, n, 2, **STREAM) for n in range(2)]
        assert sorted(r for f in feeds for r in real_rows(first(f.endless(50, 8), 8))) == EVERY_ROW
        assert [r for f in feeds for r in column(f.in_order("test", 9))] == EVERY_ROW[:61]


def test_load_dataset_reshuffles_training_rows_and_keeps_the_others_whole(stored):
    from pipeline_runtime import load_dataset

    path = context_for(stored[0], drop_remainder=True, feature_masking={"row": 0.5}).spec.path
    train = load_dataset(path, batch_size=100)
    one, two = ([features for features, _ in train] for _ in range(2))
    assert len(train) == len(one) == 7 and column(one) != column(two)
    assert set(one[0]) == {"row", "unit price", "unit price_missing"}
    assert 280 < column(one).count(0) < 420
    test = load_dataset(path, "2024-06-01", "test", 25)
    assert len(test) == 3
    assert column([features for features, _ in test]) == EVERY_ROW[:61]


def test_load_dataset_says_what_is_wrong(stored):
    from pipeline_runtime import load_dataset

    with pytest.raises(SpecError, match="train, validation, test"):
        load_dataset(stored[0], split="eval")
    with pytest.raises(SpecError, match="--until materialize"):
        load_dataset(stored[0], date="2020-01-01")


def test_a_shard_reads_back_as_it_was_written(rich):
    from pipeline_runtime.input_pipeline.parsing import read_rows_at

    path = context_for(rich[0]).store.path(rich[1].shards["train"][0].path)
    found = read_rows_at(path, rich[1], range(50))
    batches = [{name: values.numpy() for name, values in batch.items()} for batch in found]
    rows = np.arange(1, 51)
    written = columns_of(rows, (rows > 46).astype(np.int64), rich=True, weighted=True)
    assert sum(len(batch["label"]) for batch in batches) == 50
    for name in set(written) - {"undeclared", "words"}:
        assert column(batches, name) == written[name].to_pylist(), name
    assert column(batches, "words") == [[7] * (r % 4) + [-1] * (3 - r % 4) for r in rows]
    assert batches[0]["photo"][4] == photo(5)


def test_chosen_rows_are_found_across_chunks(rich, monkeypatch):
    from pipeline_runtime.input_pipeline import parsing

    monkeypatch.setattr(parsing, "_MAX_RECORDS", 8)
    path = context_for(rich[0]).store.path(rich[1].shards["train"][0].path)
    found = parsing.read_rows_at(path, rich[1], [0, 7, 8, 30, 49])
    photos = [each for batch in found for each in batch["photo"].numpy()]
    assert photos == [photo(row) for row in (1, 8, 9, 31, 50)]


@pytest.mark.parametrize("cache", ["none", "memory", "disk"])
def test_features_stay_with_their_row_through_the_shuffle(rich, cache):
    with open_feed(rich, cache=cache, shuffle_mb=0.03) as feed:
        batches = list(feed.shuffled(20).as_numpy_iterator())
    assert sorted(column(batches)) == EVERY_ROW[:93]
    for batch in batches:
        rows = batch["row"]
        assert (batch["vector"][:, 2] == -rows).all() and (batch["history"][:, 1] == rows + 1).all()
        assert ((batch["words"] == 7).sum(1) == rows % 4).all()
        assert (batch["label_weight"] == rows % 3).all()
        np.testing.assert_allclose(batch["photo"][:, 1, 1, 2] * 255, rows, atol=0.01)


def test_augmentation_follows_the_cache_and_spares_evaluation(rich):
    feed = open_feed(rich, cache="memory", augment={"brightness": 0.2})
    epochs = [b["photo"][np.argsort(b["row"]), 0, 0, 0] for b in first(feed.endless(93, 1), 2)]
    assert np.mean(epochs[0] != epochs[1]) > 0.8 and min(epochs[0]) >= 0
    held = first(feed.in_order("validation", 61), 1)[0]
    np.testing.assert_allclose(held["photo"][:, 0, 0, 0] * 255, held["row"], atol=0.01)


def test_a_remote_store_is_read_through_a_bounded_cache(tmp_path, monkeypatch):
    remote = write_dataset(tmp_path, [30] * 12, store=f"memory://{uuid.uuid4().hex}")
    size = max(shard.size for shard in remote[1].shards["train"])
    cache, held, download = tmp_path / "cache", [], files.download

    def watched(path, local):
        download(path, local)
        held.append(sum(name.endswith(".copy") for name in os.listdir(os.path.dirname(local))))

    monkeypatch.setattr(files, "download", watched)
    with open_feed(remote, **STREAM, cache_dir=str(cache), cache_mb=4.1 * size / 2**20) as feed:
        batches = feed.shuffled(32)
        assert sorted(column(batches)) == sorted(column(batches)) == EVERY_ROW[:360]
    assert len(held) > 12 and max(held) <= 4
    assert not list(cache.iterdir())


def test_a_remote_shard_with_other_bytes_is_named(tmp_path):
    remote = write_dataset(tmp_path, [30, 30], store=f"memory://{uuid.uuid4().hex}")
    path = context_for(remote[0]).store.path(remote[1].shards["train"][1].path)
    files.write_bytes(path, files.read_bytes(path)[::-1])
    with (
        pytest.raises(DataError, match=r"train-1\.tfrecord has another checksum"),
        open_feed(remote) as feed,
    ):
        list(feed.shuffled(8))


def test_the_cache_of_a_killed_trainer_is_removed_and_a_live_one_is_kept(tmp_path):
    from pipeline_runtime.input_pipeline.caching import Scratch

    live, dead = Scratch(str(tmp_path)), tmp_path / "headrace-cache-dead"
    dead.mkdir()
    (dead / "half.parsed").write_bytes(b"cut")
    for folder in (live.path, dead):
        os.utime(folder, (0, 0))
    fresh = Scratch(str(tmp_path))
    assert {str(each) for each in tmp_path.iterdir()} == {live.path, fresh.path}
    assert not os.listdir(fresh.path)
