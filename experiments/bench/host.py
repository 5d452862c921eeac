"""What the host must do to keep a GPU busy, in CPU time on one core. None of it needs a GPU."""

import gc
import os
import time
from pathlib import Path
from statistics import median
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import Callback
from torch import Tensor

import mtlhate
from experiments.bench import workloads
from mtlhate.model.fast.frozen import GPU_TOKENS
from mtlhate.model.fast.graphs import Capture, Graphed
from mtlhate.model.fast.packing import Pack, Windows, lengths_of
from mtlhate.scoring.detector import CHUNK
from mtlhate.tables import write_frame
from mtlhate.training.callbacks.augment_ahead import AugmentAhead

NARROW = workloads.TINY | {"num_hidden_layers": workloads.BASE["num_hidden_layers"]}  # as many tensors as BERT-base
BLOCK = 20  # steps, one of which writes to the loggers


class FreeGraphs(Graphed):
    """Does all that the host does around CUDA graphs, while the graphs themselves do nothing."""

    def _add_graphs(self, size: tuple[int, int], inputs: Tensor) -> bool:
        nothing: Any = SimpleNamespace(replay=lambda: None)
        vectors = torch.randn(size[1], self.encoder.width)
        self._flat_gradient.normal_()
        self.graphs[size] = Capture(nothing, nothing, inputs, vectors, vectors.clone())
        return True


class FreeEncoder(Callback):
    """Makes the encoder free, and notes the CPU time at each step."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def on_train_start(self, trainer: Any, module: Any) -> None:
        module.encode = FreeGraphs(module.encoder, most_tokens=2**20).__call__
        module.logs_every_step = False  # as in a run without this callback

    def on_train_batch_start(self, *_: Any) -> None:
        self.times.append(time.process_time())


def step(posts: str, encoder: str, datasets: int, batch: int, recipe: str, workers: int, folder: str) -> dict[str, Any]:
    """Return the milliseconds of a whole step of `mtlhate.train`, as the median over blocks of steps."""
    _as_on_the_command_line()
    table = pd.read_parquet(posts)
    frames = {f"d{number}": table[number::datasets] for number in range(datasets)}
    config = {
        "output": f"{folder}/run",
        "recipe": recipe,
        "model": {"encoder": encoder, "window": 128},
        "datasets": {name: {"problematic": ["1"], "split": "split"} for name in frames},
        "training": {"batch_size": batch},
        "trainer": {"max_epochs": 1, "accelerator": "cpu", "precision": "32-true"},
    }
    ahead = [AugmentAhead(workers)] if workers else []
    mtlhate.train(config, callbacks=[free := FreeEncoder(), *ahead], frames=frames)
    return {"milliseconds": 1000 * median(np.diff(free.times[BLOCK::BLOCK])) / BLOCK}


def preparation(model: str, posts: str, folder: str) -> dict[str, Any]:
    """Return the posts that `Detector.prepare` cleans, tokenises and checks in a second of CPU time."""
    _as_on_the_command_line()
    detector = mtlhate.Detector.load(model, device="cpu", precision="fp32")
    texts = pd.read_parquet(Path(posts))["text"].tolist()
    started = time.process_time()
    for start in range(0, len(texts), CHUNK):
        detector.prepare(texts[start : start + CHUNK])
    return {"rate": len(texts) / (time.process_time() - started)}


def feeding(model: str, posts: str, suffix: str, folder: str) -> dict[str, Any]:
    """Return the posts a second that the scoring process's own CPU time allows, from a file to a file.

    The encoder is free, but for the packing of its passes, and a worker prepares the posts.
    """
    _as_on_the_command_line()
    detector = mtlhate.Detector.load(model, device="cpu", precision="fp32")
    frozen, vectors = detector._encode, torch.randn(GPU_TOKENS, detector.model.encoder.width)

    def free(windows: Windows) -> Tensor:
        Pack.buffer(windows, lengths_of(windows), vectors.device)
        return vectors[: len(windows)]

    frozen.tokens, frozen.encoder.forward = GPU_TOKENS, free
    write_frame(source := Path(folder, f"posts.{suffix}"), pd.read_parquet(posts)[["text"]])
    started = time.process_time()
    rows = mtlhate.score_file(detector, source, Path(folder, f"scored.{suffix}"), workers=1)
    return {"rate": rows / (time.process_time() - started)}


def _as_on_the_command_line() -> None:
    """Collect garbage as seldom as the command line does, and keep to one core."""
    gc.set_threshold(50_000)
    torch.set_num_threads(1)
    os.environ["TOKENIZERS_PARALLELISM"] = "false"


CONTENDERS = {"step": step, "preparation": preparation, "feeding": feeding}
