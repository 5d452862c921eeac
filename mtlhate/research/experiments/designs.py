"""The experiments. Each lists its runs, with the rows that a finished run adds, and names its tables."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.research.experiments import tables
from mtlhate.research.experiments.runs import Run, Study
from mtlhate.research.experiments.tables import (
    ALL,
    ALONE,
    LAST_STAGE,
    MULTI,
    SINGLE,
    TFIDF,
    TOGETHER,
    WITH,
    WITHOUT,
    Tables,
)

Rows = list[tuple[str, str, dict[str, Any]]]  # a model's name, a target dataset, and the metrics there
Entry = tuple[Run, Callable[[dict[str, Any]], Rows]]
MAIN_METRIC = (
    "A dataset's score is its main metric, named under Data, on its test split. The tables have means over seeds."
)


@dataclass
class Design:
    """One protocol: its runs, its tables, and what its report says of them."""

    title: str
    entries: Callable[[Study, int, str], Iterator[Entry]]  # for one seed and target
    tables: Callable[[pd.DataFrame], Tables]
    note: str = "The paper's rows are for BERT-base on its own copies of the corpora: a guide, and not the same test."
    any_task: bool = False  # whether it reports each task's main metric, and not the papers' measures of classes


def _verdicts(suffix: str, target: str, results: dict[str, Any]) -> Rows:
    verdicts = results["unseen"][target]["verdicts"] | {TFIDF: results["tfidf"][target]}
    return [(name + suffix, target, metrics) for name, metrics in verdicts.items()]


def _left_out(study: Study, seed: int, target: str) -> Iterator[Entry]:
    def without(names: list[str]) -> Run:
        trained = [name for name in study.config.datasets if name not in names]
        return study.run(seed, trained, left_out=sorted(names), with_tfidf=True)

    yield without([target]), partial(_verdicts, "", target)
    if groups := study.config.experiment.left_out_together:
        group = next((group for group in groups if target in group), [target])
        yield without(group), partial(_verdicts, TOGETHER, target)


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
    multi = study.run(seed, study.config.datasets, targets=[target])
    yield multi, partial(_own_test, MULTI, target)
    if study.config.experiment.last_stage:
        yield study.last_stage(multi, target), partial(_own_test, LAST_STAGE, target)


def _scaling(study: Study, seed: int, target: str) -> Iterator[Entry]:
    others = np.random.default_rng([seed, *target.encode()]).permutation(study.others(target)).tolist()
    for added in range(len(others) + 1):
        run = study.run(seed, [target, *others[:added]], targets=[target], with_tfidf=not added)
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


def _ablation(study: Study, seed: int, target: str) -> Iterator[Entry]:
    for name, variant in study.variants.items():
        if target in variant.config.datasets:
            run = variant.run(seed, variant.config.datasets, targets=study.targets)
            yield replace(run, variants=(name,)), partial(_own_test, name, target)


def _contribution(study: Study, seed: int, target: str) -> Iterator[Entry]:
    others = study.others(target)
    if study.config.experiment.added_to == "target":
        trained = {ALONE: [target]} | {WITH + name: [target, name] for name in others}
    else:
        trained = {ALL: [target, *others]} | {WITHOUT + name: study.others(name) for name in others}
    for model, names in trained.items():
        yield study.run(seed, names, targets=study.targets), partial(_own_test, model, target)


DESIGNS = {
    "leave_one_out": Design("Leave one dataset out", _left_out, tables.left_out),
    "transfer": Design("Transfer between datasets", _transfer, tables.transfer),
    "targeted": Design("Multi-task against single-dataset", _targeted, tables.targeted),
    "scaling": Design("Scaling with added datasets", _scaling, tables.scaling),
    "compare": Design(
        "Zero-shot and fine-tuned models",
        _compare,
        tables.compare,
        "Macro-F1 on the official test sets. Published rows are in grey.",
    ),
    "ablation": Design("Ablation", _ablation, tables.ablation, MAIN_METRIC, any_task=True),
    "contribution": Design("What each dataset adds", _contribution, tables.contribution, MAIN_METRIC, any_task=True),
}
