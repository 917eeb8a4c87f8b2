"""What `headrace predict` settles before it loads TensorFlow."""

import pytest

from pipeline_runtime.errors import SpecError
from pipeline_runtime.registry.locating import find_export
from pipeline_runtime.store.store import Store
from tests.support.pipelines import headrace, write_days, write_spec


def test_a_model_is_found_from_any_folder_that_users_would_give(tmp_path):
    for name in ("artifact/saved_model", "serving/9", "serving/10"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "saved_model.pb").touch()
    (tmp_path / "serving" / "11").mkdir()  # not whole yet
    store = Store(str(tmp_path / "store"))
    for given, expected in {
        "artifact": "artifact/saved_model",
        "serving": "serving/10",
        "serving/9/": "serving/9",
        "serving/9/saved_model.pb": "serving/9",
    }.items():
        assert find_export(store, f"{tmp_path}/{given}") == str(tmp_path / expected)
    with pytest.raises(SpecError, match=r"holds no saved_model\.pb"):
        find_export(store, str(tmp_path))


@pytest.mark.parametrize(
    ("file", "message"),
    [("data/2024-06-01.csv", "has no live model"), ("absent.csv", "Nothing matches absent.csv")],
)
def test_a_mistake_is_one_line_and_status_2(tmp_path, file, message):
    write_days(tmp_path, days=1, rows=3)
    done = headrace("predict", write_spec(tmp_path), file, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr and "Traceback" not in done.stderr
