"""Train one hate-speech detector on many datasets at once, and score posts with it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mtlhate.data.dataset import DatasetModule
    from mtlhate.data.downloads import Download
    from mtlhate.data.tables import read_columns
    from mtlhate.errors import MtlhateError
    from mtlhate.evaluation.adapt import adapt
    from mtlhate.evaluation.evaluate import evaluate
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
    "evaluate",
    "export",
    "read_columns",
    "score_file",
    "train",
    "zero_shot",
]

_HOMES = {
    "DatasetModule": "data.dataset",
    "Detector": "scoring.detector",
    "Download": "data.downloads",
    "MtlhateError": "errors",
    "adapt": "evaluation.adapt",
    "evaluate": "evaluation.evaluate",
    "export": "scoring.export",
    "read_columns": "data.tables",
    "score_file": "scoring.bulk",
    "train": "training.run",
    "zero_shot": "zeroshot.run",
}


def __getattr__(name: str) -> Any:
    """Import on first use: torch and Lightning take seconds."""
    if name not in _HOMES:
        raise AttributeError(f"module 'mtlhate' has no attribute '{name}'")
    return getattr(import_module(f"mtlhate.{_HOMES[name]}"), name)
