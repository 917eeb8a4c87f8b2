import dataclasses
import shutil
from pathlib import Path

import pytest

from pipeline_runtime.artifacts.judgement import JUDGEMENT
from pipeline_runtime.artifacts.run_record import RunRecord, RunResult
from pipeline_runtime.registry.entries import PublishFacts
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import write_days, write_spec


def pytest_itemcollected(item):
    """The files that share `two_nights` stay on one worker, so that it is built once."""
    if "two_nights" in item.fixturenames:
        item.add_marker(pytest.mark.xdist_group("registry-nights"))


@dataclasses.dataclass
class Project:
    """Six days of clicks, and a store in which 4 June and then 5 June were published."""

    folder: Path
    data: Path
    first: RunResult | None = None
    second: RunResult | None = None

    def spec(self, **keys):
        usual = {"source": {"path": f"{self.data}/{{date}}.csv"}, "gate": {"slices": ["category"]}}
        return write_spec(self.folder, **usual | keys)

    @property
    def store(self):
        return load_spec(self.folder / "spec.yaml").open_store()

    def facts(self, result):
        return RunRecord(self.store, result.run).facts(PublishFacts)

    def judgement(self, result):
        return self.store.get(JUDGEMENT, self.facts(result).verdict.judgement).facts

    @staticmethod
    def fingerprint(path):
        return Path(path).parts[-3]


@pytest.fixture(scope="session")
def two_nights(tmp_path_factory, run_pipeline):
    folder = tmp_path_factory.mktemp("nights")
    write_days(folder, days=6)
    project = Project(folder, folder / "data")
    project.first, project.second = (run_pipeline(project.spec(), f"2024-06-0{n}") for n in (4, 5))
    return project


@pytest.fixture
def project(two_nights, tmp_path):
    """A copy of the store to change. The data is shared, so leave it as it is."""
    shutil.copytree(two_nights.folder / "headrace-store", tmp_path / "headrace-store")
    copy = dataclasses.replace(two_nights, folder=tmp_path)
    copy.spec()
    return copy
