"""Train one hate-speech detector on many datasets at once, and score posts with it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mtlhate.annotation.aggregation import aggregate as aggregate
    from mtlhate.annotation.selection import select as select
    from mtlhate.annotation.tasks import export_tasks as export_tasks
    from mtlhate.annotation.workers import review_workers as review_workers
    from mtlhate.data.dataset import DatasetModule as DatasetModule
    from mtlhate.data.downloads import Download as Download
    from mtlhate.data.survey import check_datasets as check_datasets
    from mtlhate.data.survey import fetch_datasets as fetch_datasets
    from mtlhate.data.survey import list_datasets as list_datasets
    from mtlhate.data.tables import read_columns as read_columns
    from mtlhate.errors import MtlhateError as MtlhateError
    from mtlhate.evaluation.adapt import adapt as adapt
    from mtlhate.evaluation.evaluate import evaluate as evaluate
    from mtlhate.report.analysis import analyze as analyze
    from mtlhate.report.experiment import run_experiment as run_experiment
    from mtlhate.report.votes import write_votes_report as write_votes_report
    from mtlhate.scoring.bulk import score_file as score_file
    from mtlhate.scoring.detector import Detector as Detector
    from mtlhate.scoring.export import export as export
    from mtlhate.training.run import train as train
    from mtlhate.zeroshot.run import zero_shot as zero_shot

_HOMES = {
    "DatasetModule": "data.dataset",
    "Detector": "scoring.detector",
    "Download": "data.downloads",
    "MtlhateError": "errors",
    "adapt": "evaluation.adapt",
    "aggregate": "annotation.aggregation",
    "analyze": "report.analysis",
    "check_datasets": "data.survey",
    "evaluate": "evaluation.evaluate",
    "export": "scoring.export",
    "export_tasks": "annotation.tasks",
    "fetch_datasets": "data.survey",
    "list_datasets": "data.survey",
    "read_columns": "data.tables",
    "review_workers": "annotation.workers",
    "run_experiment": "report.experiment",
    "score_file": "scoring.bulk",
    "select": "annotation.selection",
    "train": "training.run",
    "write_votes_report": "report.votes",
    "zero_shot": "zeroshot.run",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Import on first use: torch and Lightning take seconds."""
    if name not in _HOMES:
        raise AttributeError(f"module 'mtlhate' has no attribute '{name}'")
    return getattr(import_module(f"mtlhate.{_HOMES[name]}"), name)
