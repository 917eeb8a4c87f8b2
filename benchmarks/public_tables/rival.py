"""What a practitioner would try first, from the same two files.

LightGBM has its defaults, with a slower rate and row sampling, and stops early on a random tenth.
CatBoost has its defaults, and stops on the same tenth.
Text gets TF-IDF of words, word pairs and characters, and a linear model whose penalty is chosen on
that tenth. Unlike Headrace, they are told which columns are text, ids, row numbers and the time.
"""

import json
from pathlib import Path
from typing import Any

import catboost
import lightgbm
import numpy as np
import pandas as pd
from sklearn import compose, linear_model, metrics, preprocessing
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.public_tables.tables import Table


def read(table: Table, folder: Path) -> tuple[pd.DataFrame, np.ndarray, list[str], int]:
    """The inputs and labels of both files, the sorted classes, and the number of training rows."""
    train, test = (pd.read_csv(folder / f"{part}.csv") for part in ("train", "test"))
    inputs = pd.concat([train, test], ignore_index=True)
    label = inputs.pop(table.label)
    # Some files were sorted by their label before they were numbered.
    inputs = inputs.drop(columns=["rownames", "id"], errors="ignore")
    if table.task == "regression":
        return inputs, label.to_numpy(float), [], len(train)
    if table.task == "multilabel":
        coder = preprocessing.MultiLabelBinarizer()
        return inputs, coder.fit_transform(label.map(json.loads)), list(coder.classes_), len(train)
    classes, codes = np.unique(label.astype(str), return_inverse=True)
    return inputs, codes, list(classes), len(train)


def score(task: str, truth: np.ndarray, predicted: np.ndarray) -> float:
    """RMSE, or log loss."""
    if task == "regression":
        return float(metrics.root_mean_squared_error(truth, predicted))
    if task == "multiclass":
        return float(-np.log(predicted[np.arange(len(truth)), truth].clip(1e-7)).mean())
    return float(
        metrics.log_loss(truth.ravel(), predicted.ravel().astype(float).clip(1e-7, 1 - 1e-7))
    )


def _for_trees(inputs: pd.DataFrame, table: Table) -> pd.DataFrame:
    columns = {}
    for name, values in inputs.items():
        if name == table.later:
            times = pd.to_datetime(values, utc=True)
            columns[name] = times.astype("int64")
            columns |= {f"time {p}": getattr(times.dt, p) for p in ("hour", "weekday", "month")}
        elif pd.api.types.is_numeric_dtype(values) and name not in table.ids:
            columns[name] = values
        elif values.nunique() < 0.9 * len(values):
            columns[name] = values.astype("category")
    return pd.DataFrame(columns).set_axis(range(len(columns)), axis=1)


def _trees(task: str, inputs: pd.DataFrame, labels: np.ndarray, parts: list[Any]) -> np.ndarray:
    if task == "multilabel":
        return np.stack([_trees("binary", inputs, each, parts) for each in labels.T], 1)
    settings = {"objective": task, "learning_rate": 0.05, "bagging_fraction": 0.8}
    settings |= {"bagging_freq": 1, "num_threads": 1, "verbose": -1}
    if task == "multiclass":
        settings["num_class"] = labels.max() + 1
    train, validation = (lightgbm.Dataset(inputs.iloc[rows], labels[rows]) for rows in parts[:2])
    stop = lightgbm.early_stopping(50, verbose=False)
    booster = lightgbm.train(settings, train, 1500, [validation], callbacks=[stop])
    return np.asarray(booster.predict(inputs.iloc[parts[2]]))


def _catboost(task: str, inputs: pd.DataFrame, labels: np.ndarray, parts: list[Any]) -> np.ndarray:
    if task == "multilabel":
        return np.stack([_catboost("binary", inputs, each, parts) for each in labels.T], 1)
    categories = list(inputs.select_dtypes("category"))
    inputs = inputs.apply(lambda c: c.cat.codes if c.name in categories else c)
    train, validation, test = (
        catboost.Pool(inputs.iloc[rows], labels[rows], categories) for rows in parts
    )
    kind = catboost.CatBoostRegressor if task == "regression" else catboost.CatBoostClassifier
    model = kind(thread_count=1, verbose=False, allow_writing_files=False)
    model.fit(train, eval_set=validation, early_stopping_rounds=100)
    if task == "regression":
        return np.asarray(model.predict(test))
    return np.asarray(model.predict_proba(test)[:, 1 if task == "binary" else slice(None)])


def _linear(table: Table, inputs: pd.DataFrame, labels: np.ndarray, parts: list[Any]) -> np.ndarray:
    steps = []
    for name, values in inputs.items():
        if name in table.text:
            inputs[name] = values.fillna("")
            for unit, sizes in (("word", (1, 2)), ("char_wb", (1, 4))):
                counts = TfidfVectorizer(analyzer=unit, ngram_range=sizes, min_df=2)
                steps.append((counts.set_params(sublinear_tf=True), name))
        elif pd.api.types.is_numeric_dtype(values):
            steps.append((preprocessing.StandardScaler(), [name]))
        else:
            steps.append((preprocessing.OneHotEncoder(handle_unknown="ignore"), [name]))
    coder = compose.make_column_transformer(*steps)
    train = coder.fit_transform(inputs.iloc[parts[0]])
    validation, test = (coder.transform(inputs.iloc[rows]) for rows in parts[1:])
    tried = []
    for penalty in (0.1, 0.3, 1, 3):
        if table.task == "regression":
            model = linear_model.Ridge(penalty).fit(train, labels[parts[0]])
            loss = metrics.mean_squared_error(labels[parts[1]], model.predict(validation))
            tried.append((loss, model.predict(test)))
        else:
            model = linear_model.LogisticRegression(C=1 / penalty, solver="liblinear", dual=True)
            model.fit(train, labels[parts[0]])
            loss = metrics.log_loss(labels[parts[1]], model.predict_proba(validation))
            tried.append((loss, model.predict_proba(test)[:, 1]))
    return np.asarray(min(tried, key=lambda each: each[0])[1])


def rival_scores(table: Table, folder: Path) -> dict[str, float]:
    inputs, labels, _, known = read(table, folder)
    order = np.random.default_rng(0).permutation(known)
    parts = [order[known // 10 :], order[: known // 10], np.arange(known, len(labels))]
    if table.text:
        found = {"TF-IDF": _linear(table, inputs, labels, parts)}
    else:
        given = (table.task, _for_trees(inputs, table), labels, parts)
        found = {"LightGBM": _trees(*given), "CatBoost": _catboost(*given)}
    return {name: score(table.task, labels[known:], each) for name, each in found.items()}
