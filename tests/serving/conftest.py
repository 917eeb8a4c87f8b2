import shutil
from types import SimpleNamespace

import pytest

from pipeline_runtime.spec import load_spec
from tests.support.pipelines import write_days, write_spec

QUICK = {"training": {"epochs": 3}, "gate": "off", "checks": "off"}


@pytest.fixture(scope="session")
def trained(tmp_path_factory, run_pipeline):
    """Two published models of the click log. The second reads its times in another zone."""
    folder = tmp_path_factory.mktemp("clicks")
    write_days(folder, days=5, rows=300)
    first = run_pipeline(write_spec(folder, **QUICK), "2024-06-04")
    second = run_pipeline(write_spec(folder, timezone="Asia/Tokyo", **QUICK), "2024-06-05")
    assert (first.status, second.status) == ("published", "published")
    return folder


@pytest.fixture
def clicks(trained, tmp_path):
    """A copy of that project, to change at will. Its spec gains `keys`."""
    folder = shutil.copytree(trained, tmp_path / "project")

    def rewrite(**keys):
        return write_spec(folder, **{"timezone": "Asia/Tokyo", "keys": ["order"], **QUICK, **keys})

    spec = rewrite()
    return SimpleNamespace(
        folder=folder, spec=spec, store=load_spec(spec).open_store(), rewrite=rewrite
    )
