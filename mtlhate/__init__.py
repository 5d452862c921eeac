"""Train one hate-speech detector on many datasets at once, and score posts with it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mtlhate.annotation.aggregation import aggregate
    from mtlhate.annotation.selection import select
    from mtlhate.annotation.tasks import export_tasks
    from mtlhate.annotation.workers import review_workers
    from mtlhate.data.dataset import DatasetModule
    from mtlhate.data.downloads import Download
    from mtlhate.data.tables import read_columns
    from mtlhate.errors import MtlhateError
    from mtlhate.evaluation.adapt import adapt
    from mtlhate.evaluation.evaluate import evaluate
    from mtlhate.report.analysis import analyze
    from mtlhate.scoring.bulk import score_file
    from mtlhate.scoring.detector import Detector
    from mtlhate.scoring.export import export
    from mtlhate.training.run import train
    from mtlhate.zeroshot.run import zero_shot

__all__ = [
    "DatasetModule",
    "Detector",
    "Download",
    "MtlhateError",
    "adapt",
    "aggregate",
    "analyze",
    "evaluate",
    "export",
    "export_tasks",
    "read_columns",
    "review_workers",
    "score_file",
    "select",
    "train",
    "zero_shot",
]

_HOMES = {
    "DatasetModule": "data.dataset",
    "Detector": "scoring.detector",
    "Download": "data.downloads",
    "MtlhateError": "errors",
    "adapt": "evaluation.adapt",
    "aggregate": "annotation.aggregation",
    "analyze": "report.analysis",
    "evaluate": "evaluation.evaluate",
    "export": "scoring.export",
    "export_tasks": "annotation.tasks",
    "read_columns": "data.tables",
    "review_workers": "annotation.workers",
    "score_file": "scoring.bulk",
    "select": "annotation.selection",
    "train": "training.run",
    "zero_shot": "zeroshot.run",
}


def __getattr__(name: str) -> Any:
    """Import on first use: torch and Lightning take seconds."""
    if name not in _HOMES:
        raise AttributeError(f"module 'mtlhate' has no attribute '{name}'")
    return getattr(import_module(f"mtlhate.{_HOMES[name]}"), name)
