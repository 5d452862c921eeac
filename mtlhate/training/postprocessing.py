"""From trained weights to a model that can be used: the NCH, calibration, precisions, early exits and test metrics."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
import torch.distributed as dist

from mtlhate.console import log, stage
from mtlhate.data.multitask import MultiTaskDataModule
from mtlhate.data.preparation import checksum
from mtlhate.data.readability import find_languages
from mtlhate.data.splits import TEST, TRAIN, VALIDATION
from mtlhate.files import as_path, require_vacant
from mtlhate.model.fast.frozen import measure_ranges
from mtlhate.model.folder import Model
from mtlhate.model.heads import Heads
from mtlhate.model.merging import as_saved
from mtlhate.scoring import quantization
from mtlhate.tasks.calibration import MIN_TUNING_POSTS, Calibration
from mtlhate.tasks.categories import HEAD
from mtlhate.tasks.metrics import auroc, binary_metrics, worst_errors
from mtlhate.tasks.windows import highest_over_windows
from mtlhate.training.card import model_card
from mtlhate.training.chance import chance_warning
from mtlhate.training.consistency import require_fitting
from mtlhate.training.early_exit import TRAINING_POSTS, VALIDATION_POSTS, fit_exits
from mtlhate.training.embedding import Embedded, add_spans, embed
from mtlhate.training.nch import fit_nch

if TYPE_CHECKING:
    from mtlhate.training.module import MultiTaskModule

RANGE_POSTS = 256
LANGUAGE_POSTS = 1000  # of each dataset
Split = Mapping[str, Embedded]


@dataclass
class Outcome:
    """A finished model, its metrics by split and dataset, and its worst errors on validation posts."""

    model: Model
    metrics: dict[str, Any]
    errors: pd.DataFrame


def save_detector(module: "MultiTaskModule", data: MultiTaskDataModule, folder: str | Path) -> None:
    """Finish a module and write its model folder. Every rank calls this, and returns once the folder is there."""
    require_vacant(folder := as_path(folder))
    require_fitting(module, data)
    data.leave_out_of_test(module.lineage.seen)
    if outcome := finish(module, data):
        outcome.model.save(folder)
    if _has_ranks(data):
        dist.barrier()


@stage("Finishing the model")
@torch.no_grad()
def finish(module: "MultiTaskModule", data: MultiTaskDataModule, errors: int = 0) -> Outcome | None:
    """Calibrate and test a module. Every rank helps to embed posts; the first does the rest and gets the outcome."""
    with _ready_to_score(module, data):
        fast = module.freeze_encoder(module.number_format)
        train = embed(fast, data, TRAIN, "Embedding for the NCH") if "nch" in module.heads else {}
        validation = embed(fast, data, VALIDATION, "Calibrating")
        del fast
        test = embed(exact := module.freeze_encoder("fp32"), data, TEST, "Testing")
        if not test:
            return None
        for split in (validation, test):
            add_spans(split, exact, module.heads, data)
        if train:
            fit_nch(module.heads["nch"], train, validation, module.settings, module.seed)
        model = _calibrated(module, data, validation)
        metrics = {"test": _metrics(model, test), "validation": _metrics(model, validation)}
        metrics["categories"] = {name: _category_metrics(module.heads, test, name) for name in module.categories}
        outcome = Outcome(model, metrics, _worst_errors(model, validation, data, errors))
        model.card = model_card(model, list(data.datasets.values()), metrics["test"])
        if warning := chance_warning(metrics["test"], next(iter(model.verdicts), None)):
            log.warning("%s", warning)
        model.ranges = measure_ranges(module.encoder, data.sample(TRAIN, RANGE_POSTS))
        if module.settings.tune_scoring:
            measure_precisions(model, data.sample(VALIDATION, quantization.POSTS))
            fit_exits(model, data.sample(TRAIN, TRAINING_POSTS), data.sample(VALIDATION, VALIDATION_POSTS))
    return outcome


def _has_ranks(data: MultiTaskDataModule) -> bool:
    return bool(data.trainer and data.trainer.world_size > 1)


@contextmanager
def _ready_to_score(module: "MultiTaskModule", data: MultiTaskDataModule) -> Iterator[None]:
    """Put the encoder, as it will be saved, on the training device and the heads on the CPU. Afterwards undo that."""
    device, training, trainer, encoder = module.device, module.training, data.trainer, module.encoder
    if not dist.is_initialized():  # the processes of a spawning strategy are gone by now
        data.trainer = None
    module.eval().heads.cpu()
    try:
        module.encoder = as_saved(encoder, module.trainer.strategy.root_device if module._trainer else device)
        yield
    finally:
        module.encoder = encoder
        module.to(device).train(training)
        data.trainer = trainer


@stage("Choosing the thresholds")
def _calibrated(module: "MultiTaskModule", data: MultiTaskDataModule, validation: Split) -> Model:
    heads, settings = module.heads, module.settings
    if settings.tune_threshold:
        for task in module.tasks:
            task.calibrate(_predictions(heads, validation[task.name])[task.name], validation[task.name].targets)
    selected = {heads.lineage(task)[0].name for task in module.tasks if task.name in settings.select_on}
    judging = {name: posts for name, posts in validation.items() if posts.judged.any()}
    chosen = [posts for name, posts in judging.items() if name in selected] or list(judging.values())
    for name in module.categories:
        log_odds, truth, datasets = _category_examples(heads, validation, name)
        slack = settings.threshold_slack if name in heads.categories.policy else 0.0
        heads.categories.calibrations[name] = calibration = Calibration.fit(log_odds, truth, datasets, True, slack)
        if len(truth) < MIN_TUNING_POSTS or not settings.tune_threshold:
            calibration.threshold = 0.5
    verdicts = {"policy": heads.categories.policy_calibration()} if heads.categories.policy else {}
    for name in module.model_settings.verdicts if heads.judges else ():
        verdicts[name] = Calibration.fit(
            np.concatenate([_log_odds(heads, posts, name) for posts in chosen]),
            np.concatenate([posts.truth for posts in chosen]),
            np.repeat(np.arange(len(chosen)), [len(posts.truth) for posts in chosen]),
            tune=settings.tune_threshold and name != "mv",
        )
    objective = {name: values.cpu().clone() for name, values in module.objective.state_dict().items()}
    seen, record = np.union1d(module.lineage.seen, data.seen()), _training_record(module, data)
    return Model(module.encoder, heads, module.tokenizer, verdicts, seen, record, objective=objective)


def _training_record(module: "MultiTaskModule", data: MultiTaskDataModule) -> dict[str, Any]:
    earlier, settings = module.lineage.training, module.model_settings
    datasets = {name: asdict(dataset.settings_to_store()) for name, dataset in data.datasets.items()}
    return {
        "seed": data.seed,
        "encoder": earlier.get("encoder") if settings.init else settings.encoder,
        "cleaning": earlier.get("cleaning") if settings.init else settings.cleaning,
        "languages": _languages(data, earlier.get("languages") if settings.init else []),
        "datasets": earlier.get("datasets", {}) | datasets,
        "checksums": earlier.get("checksums", {}) | {name: checksum(own) for name, own in data.datasets.items()},
        "split_seed": data.split_seed,
        "split_file": data.split_file,
    }


def _languages(data: MultiTaskDataModule, earlier: list[str] | None) -> list[str] | None:
    """Add the training posts' languages to the initial model's. If those are not on record, the whole is unknown."""
    if earlier is None:
        return None
    samples = []
    for dataset in data.datasets.values():
        rows = dataset.rows(TRAIN)
        samples.append(dataset.texts(rows[:: len(rows) // LANGUAGE_POSTS + 1]))
    return list(dict.fromkeys([*earlier, *find_languages(samples, data.tokenizer)]))


def measure_precisions(model: Model, windows: list[np.ndarray]) -> None:
    """Measure on the training device, then on the CPU. Where both have a precision, the worse result counts."""
    for device in dict.fromkeys([model.encoder.device, torch.device("cpu")]) if model.verdicts else ():
        model.encoder.to(device)
        model.heads.to(device)
        for verdict, measured in quantization.measure_precisions(model, windows).items():
            known = model.precisions.setdefault(verdict, {})
            for precision, result in measured.items():
                known[precision] = max(
                    result, known.get(precision, result), key=lambda r: (not r["passed"], r["margin"])
                )


def _predictions(heads: Heads, posts: Embedded) -> dict[str, np.ndarray]:
    return heads.predictions(heads(posts.vectors), posts.window_counts) | posts.spans


def _log_odds(heads: Heads, posts: Embedded, verdict: str) -> np.ndarray:
    """A verdict's log-odds for each judged post."""
    by_window = heads.log_odds(heads(posts.vectors), verdict).double().numpy()
    return highest_over_windows(by_window, posts.window_counts)[posts.judged]


def _category_examples(heads: Heads, split: Split, name: str) -> tuple[np.ndarray, ...]:
    """For each post whose labels speak of a category: its log-odds, the truth, and its dataset's number."""
    column, parts = list(heads.categories.calibrations).index(name), []
    for index, posts in enumerate(split.values()):
        if name in posts.categories:
            log_odds = highest_over_windows(heads[HEAD](posts.vectors)[:, column].double().numpy(), posts.window_counts)
            targets = posts.categories[name].to_numpy()
            known = ~np.isnan(targets)
            parts.append((log_odds[known], targets[known] >= 0.5, np.full(known.sum(), index)))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def _category_metrics(heads: Heads, split: Split, name: str) -> dict[str, Any]:
    calibration = heads.categories.calibrations[name]
    log_odds, truth, _ = _category_examples(heads, split, name)
    scores = calibration.score(torch.from_numpy(log_odds)).numpy()
    measured = binary_metrics(truth, scores, calibration.threshold)["classes"]["problematic"] if len(truth) else {}
    return measured | {"auroc": auroc(truth, scores), "threshold": calibration.threshold}


def _scores(model: Model, posts: Embedded, verdict: str) -> np.ndarray:
    return model.verdicts[verdict].score(torch.from_numpy(_log_odds(model.heads, posts, verdict))).numpy()


def _metrics(model: Model, split: Split) -> dict[str, Any]:
    metrics = {}
    for task in [task for task in model.heads.tasks if task.name in split]:
        posts = split[task.name]
        own = task.metrics(_predictions(model.heads, posts)[task.name], posts.targets)
        verdicts = {
            name: binary_metrics(posts.truth, _scores(model, posts, name), calibration.threshold)
            for name, calibration in model.verdicts.items()
            if posts.judged.any()
        }
        metrics[task.name] = {"posts": len(posts.rows), **own, "verdicts": verdicts}
    return metrics


def _worst_errors(model: Model, split: Split, data: MultiTaskDataModule, count: int) -> pd.DataFrame:
    columns = ["dataset", "text", "label", "problematic_score"]
    if not (count and model.verdicts):
        return pd.DataFrame(columns=columns)
    verdict, calibration = next(iter(model.verdicts.items()))
    tables = []
    for name, posts in [(name, posts) for name, posts in split.items() if posts.judged.any()]:
        dataset = data.datasets[name]
        written = dataset.task.decode(posts.targets[posts.judged]).get("label")
        cells = [name, dataset.texts(posts.rows[posts.judged]), written, _scores(model, posts, verdict)]
        tables.append(pd.DataFrame(dict(zip(columns, cells, strict=True))).assign(truth=posts.truth))
    table = pd.concat(tables, ignore_index=True)
    worst = worst_errors(table["truth"].to_numpy(), table["problematic_score"].to_numpy(), calibration.threshold, count)
    return table.loc[worst, columns]
