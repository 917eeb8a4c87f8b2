"""Drafts for entities, recommendations and forecasts."""

import datetime as dt
import json

import numpy as np
import pytest
from typer.testing import CliRunner

from pipeline_runtime.cli.app import build_app
from pipeline_runtime.errors import DataError, SpecError
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import write_csv

DAYS = [dt.date(2024, 1, 1) + dt.timedelta(days=n) for n in range(120)]
ENTITY = ("--entity", "customer_id", "--next", "7d")
SERIES = ("--label", "sold", "--series", "product", "--horizon", "7d")


def invoke(*words):
    result = CliRunner().invoke(build_app(), [str(each) for each in words], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def drafted(path, *flags):
    invoke("init", path, *flags, "-o", path.parent / "spec.yaml")
    return load_spec(path.parent / "spec.yaml")


def previewed(folder, day):
    result = invoke("preview", folder / "spec.yaml", "--date", day, "--limit", 0)
    return [json.loads(line) for line in result.stdout.splitlines()]


def write_orders(folder, days=DAYS, **more):
    rng, size = np.random.default_rng(0), 4 * len(days)
    orders = {
        "ordered_at": np.repeat(days, 4),
        "customer_id": rng.integers(30, size=size),
        "product_id": rng.choice(["101", "102", "103", "104A"], size, p=[0.5, 0.3, 0.19, 0.01]),
        "quantity": rng.integers(1, 5, size),
        "price": rng.uniform(1, 9, size).round(2),
    }
    folder.mkdir(exist_ok=True)
    write_csv(folder / "orders.csv", orders | {k: orders[v] for k, v in more.items()})
    return orders


@pytest.fixture
def shop(tmp_path):
    orders = write_orders(tmp_path / "shop")
    customers = {"id": range(30), "country": ["FR", "DE"] * 15, "lifetime_value": [1.5, 7.0] * 15}
    write_csv(tmp_path / "shop/customers.csv", customers)
    write_csv(tmp_path / "shop/tickets.csv", {"customer_id": [3, 3, 4], "opened": DAYS[50:53]})
    return orders


def test_a_folder_of_tables_gives_joins_and_histories_of_each(tmp_path, shop):
    spec = drafted(tmp_path / "shop", *ENTITY)
    assert set(spec.tables) == {"customers", "tickets"}
    # Today's total would tell a past cut-off its future.
    assert "customers_country" in spec.features
    assert "customers_lifetime_value" not in spec.features
    (row,) = [each for each in previewed(tmp_path, DAYS[60]) if each["customer_id"] == 3]
    own = (shop["customer_id"] == 3) & (shop["ordered_at"] < DAYS[60])
    spend = (shop["quantity"] * shop["price"])[own].sum()
    assert row["spend_sum_90d"] == pytest.approx(spend, rel=1e-5)
    assert (row["tickets_events_count_28d"], row["customers_country"]) == (2, "DE")


@pytest.mark.parametrize(
    ("flags", "task"),
    [
        (("--label", "quantity * price", "--stat", "sum"), "regression"),
        (("--label", "quantity > 3"), "binary"),
        (("--label", "quantity > 3", "--stat", "max"), "binary"),
        (("--recommend", "product_id"), "recommend"),
    ],
)
def test_each_kind_of_label_is_drafted_and_has_rows(tmp_path, shop, flags, task):
    spec = drafted(tmp_path / "shop/orders.csv", *ENTITY, *flags)
    assert spec.label.task == task
    assert any(row["label"] for row in previewed(tmp_path / "shop", DAYS[60]))


def test_an_unclear_time_names_its_flag(tmp_path):
    write_orders(tmp_path, shipped_at="ordered_at")
    with pytest.raises(SpecError, match=r"ordered_at or shipped_at .* --time"):
        drafted(tmp_path / "orders.csv", *ENTITY)
    assert drafted(tmp_path / "orders.csv", *ENTITY, "--time", "shipped_at").time == "shipped_at"


def test_an_unclear_join_names_its_flag(tmp_path):
    write_orders(tmp_path / "shop", referring_customer_id="customer_id")
    write_csv(tmp_path / "shop/customers.csv", {"id": range(30), "country": ["FR", "DE"] * 15})
    with pytest.raises(SpecError, match="--join customers=customer_id"):
        drafted(tmp_path / "shop", *ENTITY)
    spec = drafted(tmp_path / "shop", *ENTITY, "--join", "customers=customer_id")
    assert spec.tables["customers"].key == {"id": "customer_id"}


def test_too_few_days_of_events_are_refused(tmp_path):
    write_orders(tmp_path, DAYS[:20])
    with pytest.raises(DataError, match=r"cover 20 days.* needs 35"):
        drafted(tmp_path / "orders.csv", *ENTITY)


def write_sales(path, days=DAYS):
    products = [*map(str, range(100, 130)), "131A"]
    rng, size = np.random.default_rng(0), len(days) * len(products)
    sales = {
        "date": np.repeat(days, len(products)),
        "product": products * len(days),
        "price": rng.uniform(1, 9, size).round(2),
        "sold": rng.poisson(4, size),
    }
    write_csv(path, sales)
    return path


def test_series_get_a_season_an_interval_and_the_columns_known_ahead(tmp_path):
    spec = drafted(write_sales(tmp_path / "sales.csv"), *SERIES)
    assert spec.columns["product"].type == "string"
    assert spec.horizon == dt.timedelta(days=7) and len(spec.label.quantiles) == 2
    assert spec.season_column == "season_last_28d"
    assert {"product", "price", "days_ahead"} <= set(spec.features)


def test_series_that_are_too_short_or_are_raw_events_are_refused(tmp_path):
    with pytest.raises(DataError, match="too little for --horizon 7d"):
        drafted(write_sales(tmp_path / "sales.csv", DAYS[:30]), *SERIES)
    with pytest.raises(DataError, match="Add a column to --series"):
        drafted(write_sales(tmp_path / "sales.csv", DAYS * 2), *SERIES)
