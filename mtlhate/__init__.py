"""Train one hate-speech detector on many datasets at once, and score posts with it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mtlhate.data.catalog import check_datasets as check_datasets
    from mtlhate.data.catalog import fetch_datasets as fetch_datasets
    from mtlhate.data.catalog import list_datasets as list_datasets
    from mtlhate.data.dataset import DatasetModule as DatasetModule
    from mtlhate.data.declared import FrameDataset as FrameDataset
    from mtlhate.data.downloads import Download as Download
    from mtlhate.data.multitask import MultiTaskDataModule as MultiTaskDataModule
    from mtlhate.data.schedule import Sampler as Sampler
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
    from mtlhate.scoring.stream import score_stream as score_stream
    from mtlhate.serving.server import serve as serve
    from mtlhate.tables import read_columns as read_columns
    from mtlhate.tasks.base import Task as Task
    from mtlhate.tasks.losses import FocalLoss as FocalLoss
    from mtlhate.tasks.multilabel import MultiLabelTask as MultiLabelTask
    from mtlhate.tasks.regression import RegressionTask as RegressionTask
    from mtlhate.tasks.single_label import SingleLabelTask as SingleLabelTask
    from mtlhate.tasks.spans import SpanTask as SpanTask
    from mtlhate.tasks.weighting import TaskWeighting as TaskWeighting
    from mtlhate.tasks.weighting import UncertaintyWeighting as UncertaintyWeighting
    from mtlhate.training.adapt import adapt as adapt
    from mtlhate.training.callbacks.acceleration import Accelerate as Accelerate
    from mtlhate.training.callbacks.parallel_heads import ParallelHeads as ParallelHeads
    from mtlhate.training.callbacks.resume import AtomicCheckpointIO as AtomicCheckpointIO
    from mtlhate.training.callbacks.resume import ResumeCheckpoint as ResumeCheckpoint
    from mtlhate.training.callbacks.selection import SelectBest as SelectBest
    from mtlhate.training.distillation.run import distill as distill
    from mtlhate.training.module import MultiTaskModule as MultiTaskModule
    from mtlhate.training.run import train as train

    __version__: str

_HOMES = {
    "Accelerate": "training.callbacks.acceleration",
    "AtomicCheckpointIO": "training.callbacks.resume",
    "DatasetModule": "data.dataset",
    "Detector": "scoring.detector",
    "Download": "data.downloads",
    "FocalLoss": "tasks.losses",
    "FrameDataset": "data.declared",
    "MtlhateError": "errors",
    "MultiLabelTask": "tasks.multilabel",
    "MultiTaskDataModule": "data.multitask",
    "MultiTaskModule": "training.module",
    "ParallelHeads": "training.callbacks.parallel_heads",
    "RegressionTask": "tasks.regression",
    "ResumeCheckpoint": "training.callbacks.resume",
    "Sampler": "data.schedule",
    "SelectBest": "training.callbacks.selection",
    "SingleLabelTask": "tasks.single_label",
    "SpanTask": "tasks.spans",
    "Task": "tasks.base",
    "TaskWeighting": "tasks.weighting",
    "TransformersClassifier": "scoring.classifier",
    "UncertaintyWeighting": "tasks.weighting",
    "adapt": "training.adapt",
    "distill": "training.distillation.run",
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
    "score_stream": "scoring.stream",
    "select": "research.annotation.selection",
    "serve": "serving.server",
    "train": "training.run",
    "write_votes_report": "research.annotation.report",
    "zero_shot": "research.zeroshot.run",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Import on first use: torch and Lightning take seconds."""
    if name == "__version__":
        return import_module("importlib.metadata").version("mtlhate")
    if name not in _HOMES:
        raise AttributeError(f"module 'mtlhate' has no attribute '{name}'")
    return getattr(import_module(f"mtlhate.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
