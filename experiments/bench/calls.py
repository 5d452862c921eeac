"""Each command beside its Python call. `given` names the input files, and `out` an empty folder."""

import asyncio
import contextlib
import csv
import os
import signal
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mtlhate as m
from experiments.bench.callers import free_port, send_all


def load(given: Any) -> Any:
    return m.Detector.load(given.model)


def serve(given: Any, out: Path) -> None:
    with callers(given.posts) as port:
        m.serve(given.model, port=port)


@contextlib.contextmanager
def callers(posts: str) -> Iterator[int]:
    """Give a free port. Once this process serves on it, a thread sends it the posts, and then stops it by SIGTERM."""
    port = free_port()
    with Path(posts).open(newline="", encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    handler = signal.signal(signal.SIGTERM, signal.SIG_IGN)  # in case the server fails to start
    try:
        with ThreadPoolExecutor(1) as thread:
            sent = thread.submit(asyncio.run, send_all(port, texts, callers=4, posts_a_request=100))
            sent.add_done_callback(lambda _: os.kill(os.getpid(), signal.SIGTERM))
            yield port
            sent.result()
    finally:
        signal.signal(signal.SIGTERM, handler)


CALLS = {
    "demo": ("demo output={out}/run", None),
    "datasets list": ("datasets list", lambda given, out: m.list_datasets()),
    "datasets fetch": (  # once the file is there, only its checksum
        "datasets fetch dynahate --data-dir {data}",
        lambda given, out: m.fetch_datasets("dynahate", data_dir=given.data),
    ),
    "datasets check": ("datasets check {job}", lambda given, out: m.check_datasets(given.job)),
    "train": (
        "train {job} output={out}/run cache_dir={out}/cache",
        lambda given, out: m.train(given.job, f"output={out}/run", f"cache_dir={out}/cache"),
    ),
    "experiment": (
        "experiment {folds} output={out}/report cache_dir={out}/cache experiment.runs={out}/runs",
        lambda given, out: m.run_experiment(
            given.folds, f"output={out}/report", f"cache_dir={out}/cache", f"experiment.runs={out}/runs"
        ),
    ),
    "predict": (
        "predict {model} {posts} -o {out}/scored.csv",
        lambda given, out: m.score_file(load(given), given.posts, out / "scored.csv"),
    ),
    "serve": ("serve {model} --port {port}", serve),
    "evaluate": ("evaluate {model} {posts}", lambda given, out: m.evaluate(load(given), given.posts)),
    "evaluate --against": (
        "evaluate {model} {posts} --against {model}",
        lambda given, out: m.evaluate(given.model, given.posts, against=given.model),
    ),
    "audit": (
        "audit {model} --data-dir {data} -o {out}/audit.html",
        lambda given, out: m.audit(given.model, data_dir=given.data, output=out / "audit.html"),
    ),
    "adapt": ("adapt {model} {posts} -o {out}/new", lambda given, out: m.adapt(given.model, given.posts, out / "new")),
    "distill": (
        "distill {model} {posts} -o {out}/small --no-corpora",
        lambda given, out: m.distill(given.model, given.posts, out / "small", corpora=False),
    ),
    "export": ("export {model} -o {out}/onnx", lambda given, out: m.export(given.model, out / "onnx")),
    "export --format transformers": (
        "export {model} -o {out}/stock --format transformers",
        lambda given, out: m.export(given.model, out / "stock", format="transformers"),
    ),
    "explain": ("explain {model} {text}", lambda given, out: load(given).explain(given.text)),
    "zeroshot": ("zeroshot {encoder} {posts}", lambda given, out: m.zero_shot(given.encoder, given.posts)),
    "annotate select": (
        "annotate select {scored} -o {out}/chosen.csv",
        lambda given, out: m.select(given.scored, out / "chosen.csv"),
    ),
    "annotate export": ("annotate export {posts} -o {out}", lambda given, out: m.export_tasks(given.posts, out)),
    "annotate workers": ("annotate workers {votes} -o {out}", lambda given, out: m.review_workers(given.votes, out)),
    "annotate aggregate": ("annotate aggregate {votes} -o {out}", lambda given, out: m.aggregate(given.votes, out)),
    "analyze": (
        "analyze {model} {posts} -o {out}/findings",
        lambda given, out: m.analyze(given.model, given.posts, out / "findings"),
    ),
}


def command_line(name: str, given: dict[str, str], folder: str) -> dict[str, Any]:
    from mtlhate.cli.main import main

    with callers(given["posts"]) if name == "serve" else contextlib.nullcontext() as port:
        sys.argv[1:] = [word.format(out=folder, port=port, **given) for word in CALLS[name][0].split()]
        try:
            with contextlib.redirect_stdout(sys.stderr):
                main()
        except SystemExit as stop:
            if stop.code:
                raise
    return {}


def python_call(name: str, given: dict[str, str], warm_up: dict[str, str], folder: str) -> dict[str, Any]:
    """Time the Python call, after a first one on little input has imported and compiled what it needs."""
    for turn, files in enumerate((warm_up, given)):
        started = time.perf_counter()
        CALLS[name][1](SimpleNamespace(**files), Path(folder, str(turn)))
    return {"call": time.perf_counter() - started}


CONTENDERS = {"command line": command_line, "Python": python_call}
