"""Values that other tools turn into wrong or infinite features."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.pipelines import read_records, write_spec

pytestmark = pytest.mark.slow
NAN, INF, BIG = math.nan, math.inf, 9007199254740992
TRAIN = {
    "row": [0, 1, 2, 3, 4],
    "odd": [1.0, 2.0, NAN, INF, 3.0],
    "gappy": [10, None, 20, 30, None],
    "constant": [7.0] * 5,
    "empty": pa.nulls(5, pa.float32()),
    "blank": pa.nulls(5, pa.string()),
    "huge": [3e38, -3e38, 1e-30, 0.0, 1.0],
    "tiny": [1e-38, 2e-38, 1e-38, 2e-38, 1e-38],
    "awkward": ["a\nb", "a\tb", " ", "a\r\nb", "a"],
    "spaced": ["a b", "a\tb", " ", "a ", "a"],
    "token": ["x", "x", "y", None, "y"],
    "left": ["a_b", "a", "a:1", "a", None],
    "right": ["c", "b_c", "c", "1:c", "c"],
    "id": [BIG, None, BIG + 1, BIG, BIG + 1],
    "time": pa.array([1_700_000_000 + n for n in range(5)], pa.timestamp("s", "UTC")),
    "flag": [True, False, None, True, True],
    "tags": [["a", "b", "c"], [], None, ["c", None, "a"], ["c"]],
    "amounts": [[1.0, 3.0], None, [2.0], [], [2.0]],
    "vector": [[1.0, 2.0], [3.0, 4.0], None, [1.0, 2.0], [3.0, 4.0]],
    "click": [0, 1, 0, 1, 1],
}
TYPES = {
    **dict.fromkeys(("row", "gappy", "id", "click"), "int"),
    **dict.fromkeys(("odd", "constant", "empty", "huge", "tiny"), "float"),
    **dict.fromkeys(("blank", "awkward", "spaced", "token", "left", "right"), "string"),
    "time": "timestamp",
    "flag": "bool",
    "vector": "vector<2>",
    "tags": "list<string>",
    "amounts": "list<float>",
}
SCALES = ("identity", "zscore", "minmax", "log", "quantiles")
FEATURES = {
    **{name: {"op": "identity"} for name in ("row", "odd", "gappy", "vector")},
    **{
        f"{c} {op}": {"op": op, "column": c} for c in ("constant", "empty", "huge") for op in SCALES
    },
    **{name: {"op": "zscore"} for name in ("tiny", "time")},
    **{c: {"op": "vocabulary"} for c in ("blank", "awkward", "spaced", "token", "id", "flag")},
    "rare": {"op": "vocabulary", "column": "token", "min_count": 3},
    "pair": {"op": "cross", "columns": ["left", "right"], "buckets": 10**9},
    "tags": {"op": "vocabulary", "max_length": 2},
    "first tags": {"op": "vocabulary", "column": "tags", "max_length": 2, "keep": "first"},
    "amounts": {"op": "identity", "max_length": 3},
}


@pytest.fixture(scope="module")
def result(tmp_path_factory, run_pipeline):
    folder = tmp_path_factory.mktemp("hard")
    (folder / "data").mkdir()
    train = pa.table(TRAIN)
    future = {"row": 5, "odd": 1e6, "token": "future", "tiny": 3e38, "constant": 8.0}
    test = pa.Table.from_pylist([train.to_pylist()[0] | future] * 3, train.schema)
    broken = pa.array([b"future", b"\xff\xfe", b"future"]).view(pa.string())
    test = test.set_column(test.column_names.index("token"), "token", broken)
    pq.write_table(train, folder / "data/2024-06-03.parquet")
    pq.write_table(test, folder / "data/2024-06-04.parquet")
    spec = write_spec(
        folder,
        source={"path": "data/{date}.parquet"},
        columns=TYPES,
        features=FEATURES,
        window=2,
        split={"validation": {"fraction": 0}, "test": {"days": 1}},
        checks="off",
    )
    return run_pipeline(spec, until="materialize")


@pytest.fixture(scope="module")
def train(result):
    rows = sorted(read_records(result.records["train"]), key=lambda row: row["row"])
    return {name: [row[name] for row in rows] for name in rows[0]}


@pytest.fixture(scope="module")
def held_out(result):
    return read_records(result.records["test"])[0]


def test_statistics_skip_missing_values(train):
    assert (train["odd"], train["odd_missing"]) == ([1, 2, 2, 2, 3], [0, 0, 1, 1, 0])
    assert (train["gappy"], train["gappy_missing"]) == ([10, 20, 20, 30, 20], [0, 1, 0, 0, 1])


def test_every_feature_is_finite(train, held_out):
    values = [*(v for each in train.values() for v in each), *held_out.values()]
    numbers = [value for value in values if isinstance(value, float)]
    assert len(numbers) > 150
    assert all(map(math.isfinite, numbers))


@pytest.mark.parametrize(
    "warning",
    [
        *(f"Feature constant {op} is constant" for op in SCALES),
        *(f"Feature empty {op} is wholly missing" for op in SCALES),
        "Feature blank is wholly missing",
        "Feature rare has an empty vocabulary",
        "column empty is wholly missing",
    ],
)
def test_useless_features_are_named(result, warning):
    assert any(warning in each for each in result.warnings), result.warnings


def test_an_empty_vocabulary_still_tells_missing_from_unseen(train):
    assert (train["rare"], train["blank"]) == ([1, 1, 1, 0, 1], [0] * 5)


@pytest.mark.parametrize("name", ["awkward", "spaced"])
def test_tokens_with_white_space_keep_their_own_ids(train, name):
    assert train[name] == [2 + sorted(TRAIN[name]).index(token) for token in TRAIN[name]]


def test_invalid_utf8_is_rejected_and_counted(result):
    assert (result.rows.read, result.rows.rejected, result.rows.test) == (8, 1, 2)


def test_missing_unseen_and_known_tokens_differ(train, held_out):
    assert (train["token"], held_out["token"]) == ([2, 2, 3, 0, 3], 1)


def test_test_days_reach_no_statistic(train, held_out):
    assert held_out["odd"] == 1e6
    assert train["odd"][2] == 2
    assert held_out["constant zscore"] == 1


def test_crosses_do_not_collide_by_joining(train):
    assert len(set(train["pair"][:4])) == 4
    assert train["pair"][4] == 0


def test_ids_past_float_precision_stay_apart(train):
    assert train["id"] == [2, 0, 3, 2, 3]


def test_times_a_second_apart_differ(train):
    assert train["time"] == pytest.approx([n / math.sqrt(2) for n in range(-2, 3)])


def test_bools_have_a_vocabulary(train):
    assert train["flag"] == [2, 3, 0, 2, 2]


def test_lists_are_cut_and_padded(train):
    c, a, b = 2, 3, 4
    assert train["tags"] == [[b, c], [0, 0], [0, 0], [c, a], [c, 0]]
    assert train["first tags"][0] == [a, b]
    assert (train["amounts"][0], train["amounts_missing"][0]) == ([1, 3, 2], [0, 0, 1])


def test_vectors_are_raw_bytes(train):
    vectors = [np.frombuffer(each, "<f4").tolist() for each in train["vector"]]
    assert (vectors[1], vectors[2]) == ([3, 4], [2.5, 2.5])
    assert train["vector_missing"] == [0, 0, 1, 0, 0]
