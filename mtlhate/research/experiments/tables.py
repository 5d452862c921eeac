"""Each experiment's tables, from a row of scores for each model, target and seed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from mtlhate.config.experiment import BASELINE
from mtlhate.research.experiments import published
from mtlhate.research.experiments.significance import half_interval, paired_tests
from mtlhate.tasks.metrics import binary_metrics

Tables = dict[str, pd.DataFrame]
Pairs = Mapping[str, tuple[str, str]]  # for the name of each comparison, a model and the one that it is held against

TFIDF, SINGLE, MULTI, LAST_STAGE = "TF-IDF", "single", "multi-task", "multi-task, last stage"
TOGETHER = ", related out"  # ends the name of a model that was trained without the target's whole group
ALL, ALONE, WITH, WITHOUT = "all", "alone", "with ", "without "
AGAINST_BASELINE, BY_DATASET = "Against the baseline", ", by dataset"
INTERVALS = "Half-width of the 95% interval"
GAIN, GAIN_TESTS = "Gain from adding a dataset", "Tests of the gains"


def _grid(scores: pd.DataFrame, value: str = "macro_f1", how: Any = "mean") -> pd.DataFrame:
    """Models by targets, over the seeds."""
    grid = scores.groupby(["model", "target"])[value].agg(how).unstack()
    return grid.reindex(index=scores["model"].unique(), columns=scores["target"].unique())


def _beside(grid: pd.DataFrame, paper: pd.DataFrame) -> pd.DataFrame:
    """With the paper's rows where it has these datasets, and the mean of each row that is whole."""
    return _with_mean(pd.concat([grid, paper.reindex(columns=grid.columns).dropna(how="all")]))


def _with_mean(grid: pd.DataFrame) -> pd.DataFrame:
    return grid.assign(mean=grid.mean(axis=1, skipna=False))


def _over_seeds(scores: pd.DataFrame, title: str, how: Any) -> Tables:
    return {title: _grid(scores, how=how)} if scores["seed"].nunique() > 1 else {}


def _by_seed(scores: pd.DataFrame, model: str, value: str) -> pd.DataFrame:
    """One model's seeds by its targets."""
    own = scores[scores["model"] == model]
    return own.pivot(index="seed", columns="target", values=value)[own["target"].unique()].astype(float)


def _mean_by_seed(scores: pd.DataFrame, value: str) -> pd.DataFrame:
    """Seeds by models: the mean over the targets, where the model has them all."""
    targets, models = scores["target"].unique(), scores["model"].unique()
    whole = {model: _by_seed(scores, model, value).reindex(columns=targets) for model in models}
    return pd.DataFrame({model: own.mean(axis=1, skipna=False) for model, own in whole.items()})


def _intervals(scores: pd.DataFrame, value: str = "macro_f1") -> Tables:
    if scores["seed"].nunique() == 1:
        return {}
    grid = _grid(scores, value, half_interval).assign(mean=half_interval(_mean_by_seed(scores, value)))
    return {INTERVALS: grid}


def _differences(scores: pd.DataFrame, pairs: Pairs, value: str) -> dict[str, pd.DataFrame]:
    """For each comparison that has runs on both sides, its seeds by the targets that both sides have."""
    differences = {}
    for name, models in pairs.items():
        own, reference = (_by_seed(scores, model, value) for model in models)
        if shared := [target for target in own if target in reference]:
            differences[name] = own[shared] - reference[shared]
    return differences


def _tests_by_dataset(differences: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return paired_tests(pd.concat(differences, axis=1, names=["model", "dataset"])).reset_index("dataset")


def _tests(title: str, scores: pd.DataFrame, pairs: Pairs, value: str) -> Tables:
    """Two families of comparisons: of the means over the targets, and of each target."""
    if not (differences := _differences(scores, pairs, value)):
        return {}
    means = pd.DataFrame({name: own.mean(axis=1, skipna=False) for name, own in differences.items()})
    tables = {title: paired_tests(means).assign(datasets=[own.shape[1] for own in differences.values()])}
    if scores["target"].nunique() > 1:
        tables[title + BY_DATASET] = _tests_by_dataset(differences)
    return {title: table.dropna(axis=1, how="all") for title, table in tables.items()}


def _related(scores: pd.DataFrame, works: pd.DataFrame) -> Tables:
    """What other works report on our targets, beside our figure by the same measure."""
    rows = {}
    for work, target, measure, harmless, reported, paper in works.itertuples(index=False):
        if len(own := scores[scores["target"] == target]):
            ours = own[measure] if not harmless else own.apply(_as_binary, axis=1, args=(harmless, measure))
            name = f"{work}: {target}, {'binary ' * bool(harmless)}{measure.replace('_f1', ' F1')}"
            rows[name] = {"reported": reported, "paper": paper, "ours": ours.mean()}
    return {"Against related work": pd.DataFrame(rows).T} if rows else {}


def _as_binary(row: pd.Series, harmless: str, measure: str) -> float:
    matrix, flags = np.array(row["confusion"]), np.array(row["labels"]) != harmless
    truth, called = (np.repeat(flags[cells.ravel()], matrix.ravel()) for cells in np.indices(matrix.shape))
    return binary_metrics(truth, called, 0.5)[measure]


def left_out(scores: pd.DataFrame) -> Tables:
    """Each verdict on the left-out datasets, and again with related datasets left out together."""
    together = scores["model"].str.endswith(TOGETHER)
    tables = {"Macro-F1 on the left-out dataset": _beside(_grid(scores[~together]), published.LEFT_OUT)}
    if together.any():
        grid = _grid(scores).loc[scores.loc[together, "model"].unique()]
        tables["With related datasets left out together"] = _with_mean(grid)
    related = _related(scores[scores["model"] == scores["model"].iloc[0]], published.RELATED_LEFT_OUT)
    return tables | _over_seeds(scores, "Standard deviation over seeds", "std") | _intervals(scores) | related


def transfer(scores: pd.DataFrame) -> Tables:
    """Each single-dataset model on the other datasets, and their mean beside the multi-task verdicts."""
    grid = _grid(scores)
    single = grid.index.str.startswith("from ")
    grid = grid.reindex([f"from {name}" for name in grid.columns] + list(grid.index[~single]))
    single = grid.index.str.startswith("from ")
    together = pd.concat([grid[single].mean().to_frame("single, mean").T, grid[~single]])
    return {
        "Macro-F1 from one dataset to another": grid[single],
        "Against multi-task": _beside(together, published.LEFT_OUT),
        **_intervals(scores),
    }


def targeted(scores: pd.DataFrame) -> Tables:
    """Multi-task against single-dataset models, with paired tests and with the paper's unpaired one."""
    tables = {"Macro-F1 on the own test split": _beside(_grid(scores), published.TARGETED)}
    if scores["seed"].nunique() > 1:
        pairs = {model: (model, SINGLE) for model in (MULTI, LAST_STAGE)}
        tables |= _intervals(scores) | _tests("Against single-dataset models", scores, pairs, "macro_f1")
    tables |= {
        title: _grid(scores, value) for title, value in (("Micro-F1", "micro_f1"), ("Weighted F1", "weighted_f1"))
    }
    related, tests = _related(scores[scores["model"] == MULTI], published.RELATED_TARGETED), {}
    for target, rows in scores.groupby("target", sort=False):
        single, multi = (rows.loc[rows["model"] == model, "macro_f1"] for model in (SINGLE, MULTI))
        if min(len(single), len(multi)) > 1:
            p = stats.ttest_ind(multi, single, equal_var=False).pvalue
            tests[target] = {"gain": multi.mean() - single.mean(), "p": p}
    return tables | ({"Multi-task against single: Welch's test": pd.DataFrame(tests)} if tests else {}) | related


def scaling(scores: pd.DataFrame) -> Tables:
    """Each target as datasets are added."""
    means = {"Macro-F1 by the number of added datasets": _beside(_grid(scores), published.TARGETED)}
    return means | _intervals(scores)


def compare(scores: pd.DataFrame) -> Tables:
    """The shared tasks by year, with their winners; then any other datasets."""
    grid, tables = _grid(scores).sort_index(key=lambda names: names == TFIDF, kind="stable"), {}
    for title, winners in published.OFFENSEVAL.items():
        if targets := [target for target in grid.columns if target in winners.columns]:
            part = pd.concat([grid[targets], winners[targets]]).dropna(how="all")
            tables[title], grid = part.rename(columns=published.TRACKS), grid.drop(columns=targets)
    others = {"Macro-F1": grid.dropna(how="all")} if len(grid.columns) else {}
    return tables | others | _over_seeds(scores, "Standard deviation over seeds", "std") | _intervals(scores)


def ablation(scores: pd.DataFrame) -> Tables:
    """Each variant's scores, and its differences from the baseline."""
    pairs = {model: (model, BASELINE) for model in scores["model"].unique() if model != BASELINE}
    return _means(scores) | _tests(AGAINST_BASELINE, scores, pairs, "score")


def contribution(scores: pd.DataFrame) -> Tables:
    """What each target, in a column, gains from each dataset, in a row."""
    pairs = {}
    for model in scores["model"].unique():
        if model.startswith(WITH):
            pairs[model.removeprefix(WITH)] = (model, ALONE)
        elif model.startswith(WITHOUT):
            pairs[model.removeprefix(WITHOUT)] = (ALL, model)
    if not (differences := _differences(scores, pairs, "score")):
        return _means(scores)
    targets = list(scores["target"].unique())
    added = [name for name in dict.fromkeys([*targets, *differences]) if name in differences]
    gains = pd.DataFrame({name: differences[name].mean() for name in added}).T.reindex(columns=targets)
    tables = {GAIN: gains}
    if scores["seed"].nunique() > 1:
        tests = _tests_by_dataset({name: differences[name] for name in added})
        tables[GAIN_TESTS] = tests.rename(columns={"dataset": "tested on"})
    return {title: table.rename_axis("added") for title, table in tables.items()} | _means(scores)


def _means(scores: pd.DataFrame) -> Tables:
    return {"Score on the test split": _with_mean(_grid(scores, "score"))} | _intervals(scores, "score")
