"""The experiments. Each lists its runs, with the rows that a finished run adds, and tabulates the rows."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from mtlhate.research.experiments import published
from mtlhate.research.experiments.runs import Run, Study
from mtlhate.tasks.metrics import binary_metrics

Rows = list[tuple[str, str, dict[str, Any]]]  # a model's name, a target dataset, and the metrics there
Entry = tuple[Run, Callable[[dict[str, Any]], Rows]]
Tables = dict[str, pd.DataFrame]
TFIDF, SINGLE, MULTI = "TF-IDF", "single", "multi-task"


@dataclass
class Design:
    title: str
    entries: Callable[[Study, int, str], Iterator[Entry]]  # for one seed and target
    tables: Callable[[pd.DataFrame], Tables]
    note: str = "The paper's rows are for BERT-base on its own copies of the corpora: a guide, and not the same test."


def _left_out(study: Study, seed: int, target: str) -> Iterator[Entry]:
    def rows(results: dict[str, Any]) -> Rows:
        verdicts = results["unseen"][target]["verdicts"] | {TFIDF: results["tfidf"][target]}
        return [(name, target, metrics) for name, metrics in verdicts.items()]

    yield study.run(seed, study.others(target), left_out=[target], with_tfidf=True), rows


def _transfer(study: Study, seed: int, source: str) -> Iterator[Entry]:
    def rows(results: dict[str, Any]) -> Rows:
        return [(f"from {source}", target, metrics["verdict"]) for target, metrics in results["unseen"].items()]

    yield study.run(seed, [source], unseen=[name for name in study.targets if name != source]), rows
    if study.config.experiment.beside_left_out:
        yield from _left_out(study, seed, source)


def _own_test(model: str, target: str, results: dict[str, Any]) -> Rows:
    baseline = [(TFIDF, target, results["tfidf"][target])] if results["tfidf"] else []
    return [(model, target, results["test"][target]), *baseline]


def _targeted(study: Study, seed: int, target: str) -> Iterator[Entry]:
    yield study.run(seed, [target], with_tfidf=True), partial(_own_test, SINGLE, target)
    yield study.run(seed, study.config.datasets, target=target), partial(_own_test, MULTI, target)


def _scaling(study: Study, seed: int, target: str) -> Iterator[Entry]:
    others = np.random.default_rng([seed, *target.encode()]).permutation(study.others(target)).tolist()
    for added in range(len(others) + 1):
        run = study.run(seed, [target, *others[:added]], target=target, with_tfidf=not added)
        yield run, partial(_own_test, f"+{added}", target)


def _compare(study: Study, seed: int, target: str) -> Iterator[Entry]:
    def tuned(name: str, results: dict[str, Any]) -> Rows:
        if target in results["unseen"]:
            return [(name, target, results["unseen"][target])]
        return _own_test(name, target, results)

    def untuned(name: str, results: dict[str, Any]) -> Rows:
        return [(f"{name}, {results['method']}", target, results)]

    for name, entry in study.config.experiment.models.items():
        if target not in (tests := entry.test or entry.train or study.targets):
            continue
        if entry.train:
            unseen = [test for test in tests if test not in entry.train]
            overrides = [f"model.encoder={json.dumps(entry.model)}", *entry.overrides]
            run = study.run(seed, entry.train, unseen=unseen, with_tfidf=True, overrides=overrides)
            yield run, partial(tuned, f"{name}, fine-tuned")
        elif seed == study.config.experiment.seeds[0]:
            yield study.zero_shot(entry, target), partial(untuned, name)


def _grid(scores: pd.DataFrame, value: str = "macro_f1", how: Any = "mean") -> pd.DataFrame:
    """Models by targets, over the seeds."""
    grid = scores.groupby(["model", "target"])[value].agg(how).unstack()
    return grid.reindex(index=scores["model"].unique(), columns=scores["target"].unique())


def _beside(grid: pd.DataFrame, paper: pd.DataFrame) -> pd.DataFrame:
    """With the paper's rows where it has these datasets, and the mean of each row that is whole."""
    grid = pd.concat([grid, paper.reindex(columns=grid.columns).dropna(how="all")])
    return grid.assign(mean=grid.mean(axis=1, skipna=False))


def _over_seeds(scores: pd.DataFrame, title: str, how: Any) -> Tables:
    return {title: _grid(scores, how=how)} if scores["seed"].nunique() > 1 else {}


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


def _left_out_tables(scores: pd.DataFrame) -> Tables:
    means = {"Macro-F1 on the left-out dataset": _beside(_grid(scores), published.LEFT_OUT)}
    related = _related(scores[scores["model"] == scores["model"].iloc[0]], published.RELATED_LEFT_OUT)
    return means | _over_seeds(scores, "Standard deviation over seeds", "std") | related


def _transfer_tables(scores: pd.DataFrame) -> Tables:
    grid = _grid(scores)
    single = grid.index.str.startswith("from ")
    grid = grid.reindex([f"from {name}" for name in grid.columns] + list(grid.index[~single]))
    single = grid.index.str.startswith("from ")
    together = pd.concat([grid[single].mean().to_frame("single, mean").T, grid[~single]])
    return {
        "Macro-F1 from one dataset to another": grid[single],
        "Against multi-task": _beside(together, published.LEFT_OUT),
    }


def _targeted_tables(scores: pd.DataFrame) -> Tables:
    tables = {"Macro-F1 on the own test split": _beside(_grid(scores), published.TARGETED)}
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


def half_interval(values: pd.Series) -> float:
    """Half the width of the mean's 95% interval."""
    return float(stats.t.ppf(0.975, len(values) - 1) * values.sem())


def _scaling_tables(scores: pd.DataFrame) -> Tables:
    means = {"Macro-F1 by the number of added datasets": _beside(_grid(scores), published.TARGETED)}
    return means | _over_seeds(scores, "Half-width of the 95% interval", half_interval)


def _compare_tables(scores: pd.DataFrame) -> Tables:
    """The shared tasks by year, with their winners; then any other datasets."""
    grid, tables = _grid(scores).sort_index(key=lambda names: names == TFIDF, kind="stable"), {}
    for title, winners in published.OFFENSEVAL.items():
        if targets := [target for target in grid.columns if target in winners.columns]:
            part = pd.concat([grid[targets], winners[targets]]).dropna(how="all")
            tables[title], grid = part.rename(columns=published.TRACKS), grid.drop(columns=targets)
    others = {"Macro-F1": grid.dropna(how="all")} if len(grid.columns) else {}
    return tables | others | _over_seeds(scores, "Standard deviation over seeds", "std")


DESIGNS = {
    "leave_one_out": Design("Leave one dataset out", _left_out, _left_out_tables),
    "transfer": Design("Transfer between datasets", _transfer, _transfer_tables),
    "targeted": Design("Multi-task against single-dataset", _targeted, _targeted_tables),
    "scaling": Design("Scaling with added datasets", _scaling, _scaling_tables),
    "compare": Design(
        "Zero-shot and fine-tuned models",
        _compare,
        _compare_tables,
        "Macro-F1 on the official test sets. Published rows are in grey.",
    ),
}
