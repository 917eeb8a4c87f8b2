"""The filesystem layer on a local disk."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from pipeline_runtime import secrets
from pipeline_runtime.store import disk, files


@pytest.fixture
def synced(monkeypatch):
    seen, real = [], disk.fsync
    monkeypatch.setattr(disk, "fsync", lambda path: (real(path), seen.append(path)))
    return seen


@pytest.mark.parametrize("write", [files.write_bytes, files.create])
def test_a_document_is_synced_before_it_has_its_name_and_its_folders_after(tmp_path, synced, write):
    write(str(tmp_path / "a/b/entry.json"), b"{}")
    assert synced[0].endswith(".tmp")
    assert synced[1:4] == [str(tmp_path / "a/b"), str(tmp_path / "a"), str(tmp_path)]
    synced.clear()
    write(str(tmp_path / "a/b/scratch.json"), b"{}", sync=False)
    assert not synced


def test_without_hard_links_one_racing_create_wins(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    monkeypatch.setattr(os, "link", refuse)
    for number in range(20):
        path = str(tmp_path / str(number))
        with ThreadPoolExecutor(8) as pool:
            won = list(pool.map(files.create, [path] * 8, [bytes([n]) for n in range(8)]))
        assert won.count(True) == 1 and files.read_bytes(path) == bytes([won.index(True)])
    assert len(os.listdir(tmp_path)) == 20


def test_the_working_folder_is_no_secret(monkeypatch):
    monkeypatch.setattr(secrets, "_values", set())
    secrets.remember("PWD", "/home/ml/clicks")
    secrets.remember("MYSQL_PWD", "made-up")
    assert secrets.redact("/home/ml/clicks/data made-up") == "/home/ml/clicks/data ***"
