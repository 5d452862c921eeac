"""Train one hate-speech detector on many datasets at once, and score posts with it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mtlhate.data.catalog import check_datasets as check_datasets
    from mtlhate.data.catalog import fetch_datasets as fetch_datasets
    from mtlhate.data.catalog import list_datasets as list_datasets
    from mtlhate.data.dataset import DatasetModule as DatasetModule
    from mtlhate.data.downloads import Download as Download
    from mtlhate.errors import MtlhateError as MtlhateError
    from mtlhate.evaluation.audit.run import audit as audit
    from mtlhate.evaluation.evaluate import evaluate as evaluate
    from mtlhate.research.analysis.report import analyze as analyze
    from mtlhate.research.annotation.aggregation import aggregate as aggregate
    from mtlhate.research.annotation.export import export_tasks as export_tasks
    from mtlhate.research.annotation.report import write_votes_report as write_votes_report
    from mtlhate.research.annotation.selection import select as select
    from mtlhate.research.annotation.workers import review_workers as review_workers
    from mtlhate.research.experiments.report import run_experiment as run_experiment
    from mtlhate.research.zeroshot.run import zero_shot as zero_shot
    from mtlhate.scoring.bulk import score_file as score_file
    from mtlhate.scoring.classifier import TransformersClassifier as TransformersClassifier
    from mtlhate.scoring.detector import Detector as Detector
    from mtlhate.scoring.export import export as export
    from mtlhate.tables import read_columns as read_columns
    from mtlhate.training.adapt import adapt as adapt
    from mtlhate.training.run import train as train

_HOMES = {
    "DatasetModule": "data.dataset",
    "Detector": "scoring.detector",
    "Download": "data.downloads",
    "MtlhateError": "errors",
    "TransformersClassifier": "scoring.classifier",
    "adapt": "training.adapt",
    "aggregate": "research.annotation.aggregation",
    "analyze": "research.analysis.report",
    "audit": "evaluation.audit.run",
    "check_datasets": "data.catalog",
    "evaluate": "evaluation.evaluate",
    "export": "scoring.export",
    "export_tasks": "research.annotation.export",
    "fetch_datasets": "data.catalog",
    "list_datasets": "data.catalog",
    "read_columns": "tables",
    "review_workers": "research.annotation.workers",
    "run_experiment": "research.experiments.report",
    "score_file": "scoring.bulk",
    "select": "research.annotation.selection",
    "train": "training.run",
    "write_votes_report": "research.annotation.report",
    "zero_shot": "research.zeroshot.run",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Import on first use: torch and Lightning take seconds."""
    if name not in _HOMES:
        raise AttributeError(f"module 'mtlhate' has no attribute '{name}'")
    return getattr(import_module(f"mtlhate.{_HOMES[name]}"), name)
