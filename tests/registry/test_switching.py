"""The history and the serving folder, with stand-ins for the exports: these never open one."""

import datetime as dt
import itertools
import random
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from pipeline_runtime.artifacts.model import MODEL, ModelRecipe
from pipeline_runtime.errors import HeadraceError, SpecError
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.registry import entries, overview, promotion, releases, serving_folder
from pipeline_runtime.registry.exports import checked_export, lost_files
from pipeline_runtime.runner.gc.collector import collect
from pipeline_runtime.spec.label import Label
from pipeline_runtime.store import disk, files
from pipeline_runtime.store.integrity import faults
from pipeline_runtime.store.store import Store
from tests.support import power

FILES = ("saved_model.pb", "assets/tokens", "variables/variables.index")
WHO = {"actor": "tester", "reason": "a test"}


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.slow)])
def store(request, tmp_path):
    root = tmp_path if request.param == "disk" else request.getfixturevalue("s3").bucket
    return Store(f"{root}/{uuid.uuid4().hex}")


NO_SETTINGS = {"model": {}, "training": {}, "warm_start": None}


def register(store, count):
    """Models for 1 June on. Every file of one holds its fingerprint."""
    models = []
    for n in range(count):
        draft = store.draft(MODEL, MODEL.ref(ModelRecipe(dataset=str(n), **NO_SETTINGS)))
        model = draft.ref.fingerprint
        draft.commit(
            [draft.write(f"saved_model/{name}", model.encode()) for name in FILES], Frozen()
        )
        entry = entries.RegisteredModel(
            model=model,
            date=dt.date(2024, 6, 1 + n),
            label=Label(column="y", task="binary"),
            metrics={},
            warm_start=None,
            override=None,
            run="none",
            actor="tester",
            time=dt.datetime.now(dt.UTC),
        )
        entries.add(store, entry)
        models.append(model)
    return models


def served(store):
    """What a polling server would load: the model of each version, which must be whole."""
    found = []
    for number in serving_folder.versions(store):
        folder = serving_folder.version_path(store, number)
        if files.is_local(folder) or files.exists(f"{folder}/saved_model.pb"):
            (content,) = {files.read_bytes(f"{folder}/{name}") for name in FILES}
            found.append(content.decode())
    return found


def test_the_serving_folder_ends_in_the_live_model_after_rollbacks(store):
    a, b, c = models = register(store, 3)
    for model in models:
        promotion.promote(store, model[:6], **WHO)
    assert promotion.promote(store, "2024-06-03", **WHO) is None
    assert promotion.rollback(store, None, actor="night shift", reason="slow").live.model == b
    assert promotion.rollback(store, None, **WHO).live.model == a
    assert served(store) == [a, b, c, b, a]
    with pytest.raises(SpecError, match="all have been rolled back"):
        promotion.rollback(store, None, **WHO)
    assert [m["status"] for m in overview.list_models(store)] == ["rolled back"] * 2 + ["live"]
    change = overview.list_changes(store)[1]
    assert (change["action"], change["actor"], change["reason"]) == (
        "rollback",
        "night shift",
        "slow",
    )
    assert promotion.promote(store, c, **WHO).withdrawn == (b,)


def test_a_rollback_to_a_model_withdraws_all_after_it(store):
    a, b, c, never = register(store, 4)
    with pytest.raises(SpecError, match="nothing to roll back"):
        promotion.rollback(store, None, **WHO)
    for model in (a, b, c):
        promotion.promote(store, model, **WHO)
    with pytest.raises(SpecError, match="headrace promote"):
        promotion.rollback(store, never, **WHO)
    assert set(promotion.rollback(store, a, **WHO).withdrawn) == {b, c}
    with pytest.raises(SpecError, match="No model is 'beef'"):
        promotion.promote(store, "beef", **WHO)


def test_a_damaged_or_removed_export_never_goes_live(store):
    good, damaged, removed = register(store, 3)
    promotion.promote(store, good, **WHO)
    files.write_bytes(store.get(MODEL, damaged).path("saved_model/assets/tokens"), b"other")
    files.remove(store.path("model", removed))
    with pytest.raises(HeadraceError, match="assets/tokens"):
        promotion.promote(store, damaged, **WHO)
    with pytest.raises(SpecError, match="have been removed"):
        promotion.promote(store, removed, **WHO)
    assert served(store) == [good] == [change.live.model for change in releases.changes(store)]


def test_a_damaged_copy_of_the_live_model_is_restored_from_the_other(store):
    (model,) = register(store, 1)
    promotion.promote(store, model, **WHO)
    stored = store.get(MODEL, model).path("saved_model")
    files.write_bytes(f"{serving_folder.version_path(store, 1)}/saved_model.pb", b"")
    files.write_bytes(f"{stored}/assets/tokens", model[::-1].encode())
    with checked_export(stored) as folder:
        assert files.read_bytes(f"{folder}/assets/tokens") == model.encode()
    assert promotion.promote(store, model, **WHO) is None
    assert served(store) == [model]


def test_the_export_from_before_a_final_fit_is_checked_too(store):
    draft = store.draft(MODEL, MODEL.ref(ModelRecipe(dataset="", **NO_SETTINGS)))
    stored = [draft.write(f"{at}saved_model/saved_model.pb", b"graph") for at in ("", "gated/")]
    model = draft.commit(stored, Frozen())
    files.write_bytes(model.path(stored[1].name), b"")
    assert [fault.file for fault in lost_files(store, model)] == stored[1:]


def test_a_rollback_from_a_model_whose_manifest_is_damaged_ends_well(store):
    models, told = register(store, 3), []
    for model in models:
        promotion.promote(store, model, **WHO)
    files.write_bytes(store.path("model", models[2], "manifest.json"), b"")
    assert promotion.rollback(store, None, **WHO, warn=told.append).live.model == models[1]
    assert "manifest.json is damaged" in told[0]


def test_lost_entries_of_the_history_are_recovered_from_the_serving_folder(store):
    a, b, c = register(store, 3)
    for model in (a, b):
        promotion.promote(store, model, **WHO)
    promotion.rollback(store, None, **WHO)
    for number in (2, 3):
        files.remove(store.path("registry", "history", f"0000000{number}.json"))
    assert promotion.promote(store, c, **WHO).withdrawn == (b,)
    assert (
        served(store) == [change.live.model for change in releases.changes(store)] == [a, b, a, c]
    )


def test_a_version_that_no_registered_model_explains_is_named_and_left_alone(store):
    a, b = register(store, 2)
    promotion.promote(store, a, **WHO)
    for name in FILES:
        files.write_bytes(f"{serving_folder.version_path(store, 7)}/{name}", b"by hand")
    with pytest.raises(HeadraceError, match="serving/7 is in no entry of the history"):
        promotion.promote(store, b, **WHO)
    assert served(store) == [a, "by hand"]


@pytest.mark.parametrize("command", ["promote", "rollback", "gc"])
def test_a_power_cut_at_any_sync_leaves_whole_versions_and_loses_no_change(
    tmp_path, monkeypatch, command
):
    store = Store(str(tmp_path / "disk"))
    a, b, c = register(store, 3)
    for model in (a, b) if command != "gc" else (c, a, b):
        promotion.promote(store, model, **WHO)
    recorder = power.Recorder(store.root)
    monkeypatch.setattr(disk, "fsync", recorder.fsync)
    if command == "gc":
        assert len(list(collect(store, older_than=0, keep=1, dry_run=False))) == 2
    elif command == "promote":
        promotion.promote(store, c, **WHO)
    else:
        promotion.rollback(store, None, **WHO)
    monkeypatch.setattr(disk, "fsync", lambda path: None)
    wanted, rng = served(store)[-1], random.Random(0)
    for n, (moment, luck) in enumerate(itertools.product(recorder.finish(), power.LUCK.values())):
        after = Store(str(tmp_path / str(n)))
        moment.lay_out(after.root, rng, luck)
        assert not any(faults(m.folder, m.manifest.files) for m in after.artifacts(MODEL))
        assert served(after)[-1] in ((b, wanted) if moment.path else (wanted,))
        serving_folder.repair(after)
        assert served(after)[-1] == releases.latest(after).live.model


def test_concurrent_changes_form_one_chain(store):
    models = register(store, 8)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda model: promotion.promote(store, model, **WHO), models))
    chain = releases.changes(store)
    assert sorted(served(store)) == sorted(models)
    assert served(store) == [change.live.model for change in chain]
    assert [change.replaced for change in chain] == [None, *served(store)[:-1]]


def test_gc_leaves_the_live_model_and_the_rollback_targets(store):
    models = register(store, 5)
    for model in models[:4]:
        promotion.promote(store, model, **WHO)
    removed = list(collect(store, older_than=0, keep=2, dry_run=False))
    assert [each.kind for each in removed] == ["model", "model", "serving version"]
    assert {each.fingerprint for each in store.artifacts(MODEL)} == set(models[1:4])
    assert not files.walk(store.path("model", models[0]))
    assert served(store) == models[1:4]


KILLED_ROLLBACK = """
import os, sys
from pipeline_runtime.store.store import Store
from pipeline_runtime.registry import promotion

left = int(sys.argv[2])
def dying(write):
    def call(*arguments):
        global left
        if (left := left - 1) < 0:
            os._exit(9)
        write(*arguments)
    return call
os.rename, os.replace, os.link = map(dying, (os.rename, os.replace, os.link))
promotion.rollback(Store(sys.argv[1]), None, actor="tester", reason="")
"""


def test_a_switch_killed_at_any_write_shows_whole_versions_and_a_retry_ends_it(tmp_path):
    for writes in itertools.count():
        store = Store(str(tmp_path / str(writes)))
        a, b, c = models = register(store, 3)
        for model in models:
            promotion.promote(store, model, **WHO)
        command = [sys.executable, "-c", KILLED_ROLLBACK, store.root, str(writes)]
        if (status := subprocess.run(command).returncode) == 0:
            break
        assert status == 9
        assert served(store) == [a, b, c]
        promotion.rollback(store, None, **WHO)
        assert served(store) == [a, b, c, b]
    assert writes > len(FILES)


@pytest.mark.slow
@pytest.mark.parametrize("copies", range(len(FILES)))
def test_on_an_object_store_the_mark_of_a_model_comes_last(s3, monkeypatch, copies):
    store = Store(f"{s3.bucket}/{uuid.uuid4().hex}")
    (model,) = register(store, 1)
    copy, calls = files.copy, itertools.count()
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(files, "copy", lambda *a: copy(*a) if next(calls) < copies else sys.exit())
        promotion.promote(store, model, **WHO)
    assert served(store) == []
    assert serving_folder.repair(store)
    assert served(store) == [model]
