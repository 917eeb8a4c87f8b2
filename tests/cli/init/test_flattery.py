"""A draft's test score is the one that new rows will get."""

import datetime as dt
import re

import numpy as np
import pytest

from pipeline_runtime.spec import parse_spec
from tests.cli.init.test_draft import Drafted
from tests.support.pipelines import write_csv


@pytest.fixture
def drafted(tmp_path):
    return lambda **columns: Drafted(write_csv(tmp_path / "data.csv", columns), "y", tmp_path)


def subjects(count=80, copies=15):
    """Near copies of each subject's measurements, and a label that is a coin's toss for each."""
    rng = np.random.default_rng(0)
    who = rng.permutation(np.arange(count * copies) % count)
    near = rng.normal(size=(count, 4))[who] + rng.normal(0, 0.02, (len(who), 4))
    return who, dict(zip("abcd", near.round(4).T, strict=True)), rng.integers(0, 2, count)[who]


def test_a_column_that_gives_the_label_away_is_a_comment_that_can_be_undone(drafted):
    rng = np.random.default_rng(1)
    delay = rng.normal(10, 20, 400).round(1)
    late = delay > 15
    result = drafted(
        y=late.astype(int),
        delay=delay,
        status=np.where(late, "late", "fine"),
        refund=np.where(late, rng.integers(1, 99, 400).astype(str), ""),
        forecast=(delay + rng.normal(0, 8, 400)).round(1),
    )
    assert (list(result.types), result.spec.split.key) == (["y", "forecast"], ("forecast",))
    assert [warning.split("'")[1] for warning in result.warnings] == ["delay", "status", "refund"]
    assert re.search(r"# delay: \{op: zscore\} .*give the label away", result.text)
    restored = parse_spec(result.text.replace("# delay:", "delay:"), result.spec.path)
    assert restored.input_columns == ("delay", "forecast")
    amounts = drafted(y=delay, cents=delay * 100, forecast=delay + rng.normal(0, 8, 400))
    assert amounts.spec.input_columns == ("forecast",)
    few = drafted(y=delay[:45], cents=delay[:45] * 100, forecast=rng.normal(size=45))
    assert few.spec.input_columns == ("forecast",)


def test_a_column_that_one_class_fills_in_is_left_out_and_a_measurement_stays(drafted):
    rng = np.random.default_rng(0)
    status = rng.choice(["kept", "lost", "late", "returned"], 2000)
    result = drafted(
        y=status,
        refund=np.where(status == "returned", rng.integers(1, 99, 2000), 0),
        weight=(rng.random(2000) + 5 * (status == "lost")).round(2),
    )
    assert result.spec.input_columns == ("weight",)
    assert "'refund' alone predicts the class 'returned' of 'y'" in result.warnings[0]


@pytest.mark.parametrize("name", ["subject_id", "Proband"])
@pytest.mark.parametrize("form", ["{}", "s{}"])
@pytest.mark.parametrize("flipped", [0, 0.1])
def test_groups_are_found_from_the_data(drafted, name, form, flipped):
    who, near, y = subjects()
    y ^= np.random.default_rng(1).random(len(y)) < flipped
    spec = drafted(**{name: [form.format(each) for each in who]}, **near, y=y).spec
    assert (spec.split.key, spec.input_columns) == ((name,), tuple("abcd"))


def test_a_dozen_subjects_are_groups_too(drafted):
    who, near, y = subjects(12, 100)
    assert drafted(who=who, **near, y=y).spec.split.key == ("who",)


def test_a_shop_with_its_own_floor_area_is_no_group(drafted):
    rng = np.random.default_rng(0)
    shop, price = rng.integers(0, 40, 2000), rng.normal(size=2000).round(2)
    y = (rng.normal(size=40)[shop] * 2 + price + rng.normal(size=2000)).round(2)
    area = rng.uniform(50, 900, 40).round(1)[shop]
    spec = drafted(shop_id=shop, area=area, price=price, y=y).spec
    assert spec.split.key == spec.input_columns == ("area", "price", "shop_id")


def test_a_time_stamped_file_is_tested_on_its_latest_rows(drafted):
    rng, start = np.random.default_rng(0), dt.datetime(2024, 1, 1)
    spec = drafted(
        date_of_birth=[dt.date(1950 + n % 50, 1, 1 + n % 28) for n in range(600)],
        seen=[start + dt.timedelta(hours=int(n)) for n in rng.permutation(600)],
        y=rng.normal(size=600).round(2),
    ).spec
    assert (spec.split.test.column, spec.split.test.latest) == ("seen", 0.1)
    assert spec.training.final_fit


def test_a_few_dated_files_are_tested_on_the_last(tmp_path):
    rng = np.random.default_rng(0)
    for day in (1, 2, 3):
        write_csv(tmp_path / f"d/2024-06-0{day}.csv", {"x": rng.random(50), "y": rng.random(50)})
    spec = Drafted(tmp_path / "d", "y", tmp_path).spec
    assert (spec.split.test.days, spec.training.final_fit) == (1, True)
