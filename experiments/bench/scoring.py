"""Contenders in scoring. Most run one model from a CSV file to a CSV file; loading it is not in the rate."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

from experiments.bench import engines
from experiments.bench.turns import end_turn, wait_for_turn
from mtlhate.data.saved import SavedModel
from mtlhate.data.tokenizer import Tokenizer
from mtlhate.tasks.windows import highest_over_windows

Score = Callable[[list[str]], np.ndarray]

ENGINE_TOKENS = 768  # in a batch


def ours(model: str, posts: str, folder: str, precision: str = "auto") -> dict[str, Any]:
    from mtlhate import Detector, score_file

    detector = Detector.load(model, precision=precision)
    rate = _timed(lambda: score_file(detector, posts, Path(folder, "scored.csv")))
    return {"rate": rate, "precision": detector.precision + (", early exit" if detector.exits_early else "")}


def peer(load: Callable[[Path], Score], model: str, posts: str, folder: str, part: int | None = None) -> dict[str, Any]:
    score, threshold = load(Path(model)), _threshold(Path(model))

    def score_file() -> int:
        table = pd.read_csv(posts, keep_default_na=False)
        table = table[: len(table) // part] if part else table
        scores = score(table["text"].tolist())
        table.assign(problematic=scores >= threshold, problematic_score=scores).to_csv(Path(folder, "scored.csv"))
        return len(table)

    return {"rate": _timed(score_file), "partial": bool(part)}


def ready_tokens(encoder: str, count: int, folder: str, packed: bool) -> dict[str, Any]:
    """Time the encoder alone in bf16, from token ids on the host to pooled vectors there, after one run to warm up.

    The peer is the Transformers model, compiled on a GPU, on length-sorted batches that are padded beforehand.
    """
    import torch
    import transformers

    from experiments.bench.workloads import random_lengths
    from mtlhate.model.encoder import Encoder
    from mtlhate.model.fast.devices import pick_device
    from mtlhate.model.fast.frozen import GPU_TOKENS, FrozenEncoder
    from mtlhate.model.fast.packing import to_device

    device, rng = pick_device(), np.random.default_rng(0)
    windows = [rng.integers(30_000, size=length, dtype=np.int32) for length in random_lengths(rng, count)]
    model = Encoder(transformers.AutoModel.from_pretrained(encoder), "mean", 128).to(device)
    if packed:
        model.check()
        encode = partial(FrozenEncoder(model, "bf16"), windows)
    else:
        batches = _by_length(windows, GPU_TOKENS)[1]
        model.bfloat16().model.compile(dynamic=True, disable=device.type != "cuda")

        @torch.inference_mode()
        def encode() -> Any:
            return torch.cat([model.padded(*(to_device(part, device) for part in batch.values())) for batch in batches])

    def run() -> int:
        return len(encode()[:, :2].cpu())  # as many numbers as a binary head would send back

    run()
    return {"rate": _timed(run)}


def pipeline(model: Path) -> Score:
    """Load Transformers' pipeline. Its default of one post at a time beats its unsorted batches on a CPU."""
    import torch
    import transformers

    extract = transformers.pipeline("feature-extraction", str(model / "encoder"), tokenizer=_tokenizer(model))
    head = _head(model)
    return lambda texts: head(torch.cat([h.mean(1) for h in extract(texts, return_tensors=True, truncation=True)]))


def transformers_loop(model: Path) -> Score:
    """Load the Transformers model in the fastest float format that the device has."""
    import torch
    import transformers

    from mtlhate.model.fast.devices import pick_device
    from mtlhate.model.fast.hardware import DTYPES, fastest_float, keep_freed_memory

    keep_freed_memory()
    torch.backends.cuda.enable_cudnn_sdp(False)  # it stops to build a plan for each new shape
    device, head = pick_device(), _head(model)
    encoder = transformers.AutoModel.from_pretrained(model / "encoder", dtype=DTYPES[fastest_float(device)]).to(device)

    @torch.inference_mode()
    def score(batches: list[engines.Batch]) -> list[np.ndarray]:
        vectors = []
        for batch in batches:
            ids, mask = (torch.from_numpy(array).to(device) for array in batch.values())
            hidden = encoder(input_ids=ids, attention_mask=mask).last_hidden_state.float()
            vectors.append((hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))
        return [head(torch.cat(vectors).cpu())]

    return _length_sorted(model, score, tokens=32_768 if device.type == "cuda" else 1024)


def engine(load: Callable[[Path], engines.ScoreBatches], model: str, posts: str, folder: str) -> dict[str, Any]:
    """Time a peer on the files that `quantize_for_engines` wrote into the folder `int8` beside the posts."""
    score_batches = load(Path(posts).with_name("int8"))
    return peer(partial(_length_sorted, score_batches=score_batches, tokens=ENGINE_TOKENS), model, posts, folder)


def quantize_for_engines(model: Path, folder: Path, posts: list[str]) -> None:
    """Write the engines' int8 forms of a model. OpenVINO's is calibrated on these posts."""
    windows = _windows(SavedModel(model).tokenizer(), posts)[0]
    engines.quantize(model, folder, _by_length(windows, ENGINE_TOKENS)[1])


def _length_sorted(model: Path, score_batches: engines.ScoreBatches, tokens: int) -> Score:
    """Give a peer the windows that the library reads, so that the two do the same work for the same scores."""
    tokenizer = SavedModel(model).tokenizer()

    def score(texts: list[str]) -> np.ndarray:
        windows, counts = _windows(tokenizer, texts)
        order, batches = _by_length(windows, tokens)
        return highest_over_windows(np.concatenate(score_batches(batches))[np.argsort(order)], counts)

    return score


def _windows(tokenizer: Tokenizer, texts: list[str]) -> tuple[list[np.ndarray], np.ndarray]:
    posts = [tokenizer.windows(ids) for ids in tokenizer(texts)]
    return [window for post in posts for window in post], np.array([len(post) for post in posts])


def one_by_one(model: str, posts: str, folder: str, precision: str | None) -> dict[str, Any]:
    """Time the median call on one post, of a `Detector`, or without a precision of the bare Transformers model."""
    import torch
    import transformers

    from mtlhate import Detector

    if precision:
        call = Detector.load(model, precision=precision).predict
    else:
        tokenizer, encoder = _tokenizer(Path(model)), transformers.AutoModel.from_pretrained(Path(model, "encoder"))
        call = torch.inference_mode()(lambda texts: encoder(**tokenizer(texts, return_tensors="pt", truncation=True)))
    times = []
    for text in pd.read_csv(posts, keep_default_na=False)["text"][:100]:
        started = time.perf_counter()
        call([text])
        times.append(time.perf_counter() - started)
    return {"rate": 1 / median(times)}


def _timed(score: Callable[[], int]) -> float:
    """Return the posts a second of a call that returns how many posts it scored."""
    wait_for_turn()
    started = time.perf_counter()
    rate = score() / (time.perf_counter() - started)
    end_turn(rate)
    return rate


def _by_length(ids: list[Any], tokens: int) -> tuple[np.ndarray, list[dict[str, np.ndarray]]]:
    """Return the order of the posts, longest first, and padded batches of about `tokens` each in that order."""
    order, batches, start = np.argsort([-len(post) for post in ids]), [], 0
    while start < len(order):
        posts = [ids[index] for index in order[start : start + max(tokens // len(ids[order[start]]), 1)]]
        mask = np.arange(len(posts[0])) < np.array([[len(post)] for post in posts])
        padded = np.zeros(mask.shape, np.int64)
        padded[mask] = np.concatenate(posts)
        batches.append({"input_ids": padded, "attention_mask": mask.astype(np.int64)})
        start += len(posts)
    return order, batches


def _tokenizer(model: Path) -> Any:
    import transformers

    return transformers.PreTrainedTokenizerFast(tokenizer_file=str(model / "tokenizer.json"), model_max_length=512)


def _threshold(model: Path) -> float:
    return next(iter(SavedModel(model).manifest["verdicts"].values()))["threshold"]


def _head(model: Path) -> Callable[[Any], np.ndarray]:
    """Return the function from pooled vectors to the scores of the model's default verdict."""
    from mtlhate.model.folder import Model

    loaded = Model.load(model, bare=True)
    return lambda vectors: loaded.scores(loaded.heads(vectors), next(iter(loaded.verdicts)))


CONTENDERS = {
    "mtlhate": ours,
    "mtlhate, int8, every layer": partial(ours, precision="int8"),
    "mtlhate, bf16": partial(ours, precision="bf16"),
    "mtlhate, fp32": partial(ours, precision="fp32"),
    "pipeline": partial(peer, pipeline, part=32),
    "Transformers, length-sorted": partial(peer, transformers_loop),
    "ONNX Runtime, int8": partial(engine, engines.onnx_runtime),
    "OpenVINO, int8": partial(engine, engines.open_vino),
    "FrozenEncoder": partial(ready_tokens, packed=True),
    "padded, compiled": partial(ready_tokens, packed=False),
    "Detector.predict": partial(one_by_one, precision="auto"),
    "Detector.predict, fp32": partial(one_by_one, precision="fp32"),
    "bare Transformers call": partial(one_by_one, precision=None),
}
