"""What a user would script instead. Each sees only what came before its cut-off."""

import datetime as dt

import duckdb
import lightgbm
import numpy as np
import pandas as pd
from scipy import sparse

_QUIET = {"learning_rate": 0.05, "verbose": -1}


def windows(events: pd.DataFrame, cutoffs: list[dt.date], ahead: int) -> pd.DataFrame:
    """A row for each cut-off and key that is active in the 90 days before. `y` is the label.

    `events` has `key`, `day` and `hit`, which the label looks for. The rest are amounts.
    """
    amounts = [each for each in events.columns if each not in ("key", "day", "hit", "item")]
    statistics = ["count(*)", "count(DISTINCT age)"]
    statistics += [f"{each}({name})" for name in amounts for each in ("sum", "avg")]
    columns = ", ".join(
        f"{each} FILTER (age BETWEEN 1 AND {days})"
        for days in (7, 28, 90, 365)
        for each in [*statistics, *["min(age)", "max(age)"] * (days == 365)]
    )
    query = f"""
        WITH aged AS (
            SELECT *, cutoff - day::DATE AS age FROM events, unnest($cutoffs) AS t(cutoff)
            WHERE age BETWEEN {1 - ahead} AND 365)
        SELECT cutoff, key, max(hit) FILTER (age < 1) AS y, {columns}
        FROM aged GROUP BY ALL HAVING bool_or(age BETWEEN 1 AND 90) ORDER BY cutoff, key"""
    return duckdb.execute(query, {"cutoffs": cutoffs}).df()


def classify(known: pd.DataFrame, asked: pd.DataFrame) -> np.ndarray:
    """LightGBM on the rows of `windows`."""
    x, later = (each.iloc[:, 3:].to_numpy(float, na_value=np.nan) for each in (known, asked))
    options = {**_QUIET, "objective": "binary", "num_leaves": 8, "min_data_in_leaf": 50}
    return np.asarray(lightgbm.train(options, lightgbm.Dataset(x, known["y"]), 150).predict(later))


def top_items(past: pd.DataFrame, cutoff: dt.date, keys: list, repeats: bool) -> dict[str, list]:
    """Ten items for each key, by three simple rules, among the 5,000 most bought."""
    past = past.drop_duplicates(["key", "item", "day"])
    past = past[past["item"].isin(past["item"].value_counts().index[:5000])]
    column, items = pd.factorize(past["item"])
    row, users = pd.factorize(pd.concat([pd.Series(keys), past["key"]]))
    age = (pd.Timestamp(cutoff) - past["day"]).dt.days.to_numpy()

    def decayed(half_life: float) -> sparse.csr_array:
        places = row[len(keys) :], column
        return sparse.csr_array((0.5 ** (age / half_life), places), (len(users), len(items)))

    had, popular = decayed(np.inf).sign(), decayed(7).sum(axis=0)
    precision = np.linalg.inv((had.T @ had).toarray() + 300 * np.identity(len(items)))
    similar = np.identity(len(items)) - precision / precision.diagonal()
    own = had[: len(keys)].toarray()
    scores = {
        "popular": np.tile(popular, (len(keys), 1)),
        "own history": decayed(60)[: len(keys)].toarray() + popular / 1e6,
        "EASE": own @ similar,
    }
    if not repeats:
        scores = {name: np.where(own, -np.inf, each) for name, each in scores.items()}
    return {
        name: items.to_numpy()[np.argsort(-each)[:, :10]].tolist() for name, each in scores.items()
    }


def forecast(table: pd.DataFrame, cutoff: dt.date) -> pd.Series:
    """The next 7 days by series and date, from LightGBM on weekly lags and rolling means."""
    wide = table.pivot(index="date", columns="series", values="y")
    made = {f"week_{n}": wide.shift(7 * n) for n in range(1, 5)}
    made |= {f"mean_{n}": wide.shift(7).rolling(n, 1).mean() for n in (7, 28)}
    x = pd.concat({name: each.stack(future_stack=True) for name, each in made.items()}, axis=1)
    dates, y = x.index.get_level_values("date"), wide.stack(future_stack=True)
    x = x.assign(weeks=x.filter(like="week_").mean(axis=1), weekday=dates.weekday, day=dates.day)
    x = x.assign(of_year=dates.dayofyear, series=pd.Categorical(x.index.get_level_values("series")))
    ahead = (dates - pd.Timestamp(cutoff)).days
    options = {**_QUIET, "objective": "tweedie", "tweedie_variance_power": 1.2}
    model = lightgbm.train(options, lightgbm.Dataset(x[ahead < 0], y[ahead < 0]), 500)
    asked = x[(ahead >= 0) & (ahead < 7)]
    return pd.Series(model.predict(asked), asked.index)
