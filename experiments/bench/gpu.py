"""The CUDA tests, and mtlhate beside its best peers on one GPU. It needs no network: weights and words are random."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from experiments.bench import workloads
from experiments.bench.turns import Contender
from mtlhate.model.fast.devices import gpu_problem
from mtlhate.workers import usable_cores

TESTS = ["tests/test_cuda.py", "tests/model/test_acceleration.py", "tests/model/test_fallbacks.py"]
TWO_GPU_TESTS = "tests/test_two_gpus.py"
PYTEST_OPTIONS = "-n 6 --maxschedchunk 1 -q --tb=short --disable-warnings --durations 3 -p no:benchmark"
WARM_UP_SECONDS, RESERVE_SECONDS, TURN_SECONDS = 240, 60, 20  # with eight turns, 460 s at most
HEADER = "| BERT-base, posts/s | mtlhate | Best peer | H100 target |\n|---|--:|--:|--:|"


@dataclass
class Race:
    """mtlhate and one peer on the same work."""

    title: str
    target: int | None
    ours: Contender
    peer: Contender
    reserve: Callable[[], Contender] | None = None  # starts an uncompiled peer, if compiling takes too long


def start_races(folder: Path, sizes: dict[str, int], count: int) -> Iterator[Race]:
    """Start every contender. Ours need more steps than the peers to be timed for a few seconds."""
    encoder, posts = workloads.random_encoder(folder / "encoder", sizes), workloads.random_posts(count)

    def trainer(name: str, batch: int, rows: int, **options: bool) -> Contender:
        home = folder / "-".join(["train", str(batch), str(rows), *options])
        splits = workloads.write_splits(posts, home.with_suffix(".parquet"), rows // batch * batch, 96, 96)
        settings = {"encoder": encoder, "posts": splits, "batch": batch, "rate": 2e-5, "window": 128}
        return Contender(home, "training", name, **settings, **options)

    peer = partial(trainer, "Trainer, tuned, with our recipe")
    large = partial(peer, 512, count // 4)
    yield Race("Training, 512 a step", 24_000, trainer("mtlhate", 512, count - 192), large(by_layer=True), large)
    yield Race("Training, 32 a step", 5500, trainer("mtlhate", 32, count // 8), peer(32, count // 40))

    def scorer(name: str, **arguments: object) -> Contender:
        return Contender(folder / name, "scoring", name, **arguments)

    ready = {"encoder": encoder, "count": count // 3}
    yield Race("Scoring ready tokens", 80_000, scorer("FrozenEncoder", **ready), scorer("padded, compiled", **ready))
    posts.to_csv(many := folder / "many.csv", index=False)
    posts[: count // 5].to_csv(few := folder / "few.csv", index=False)
    model = workloads.briefly_trained(folder / "run", encoder, posts, 64)
    ours = scorer("mtlhate, bf16", model=model, posts=many)
    yield Race("Scoring, file to file", None, ours, scorer("length-sorted bf16", model=model, posts=few))


def run_races(races: list[Race], deadline: float) -> tuple[list[str], bool]:
    """Time each contender in turn. Return the lines of a table and of any failure's log, and whether all finished."""
    for race in races:
        race.ours.wait_until_warm(deadline)
        race.peer.wait_until_warm(deadline)
    for race in races:
        if race.reserve and not race.peer.is_warm:
            race.title, race.peer = f"{race.title} (the peer is not compiled)", race.reserve()
            race.peer.wait_until_warm(time.monotonic() + RESERVE_SECONDS)
    lines, failures = [HEADER], []
    for race in races:
        cells = [race.title]
        for contender in (race.ours, race.peer):
            rate = contender.take_turn(TURN_SECONDS)
            cells.append("failed" if rate is None else f"{rate:,.0f}")
            if rate is None:
                log = contender.log.read_text()[-3000:]
                failures.append(f"\n`{contender.folder.name}` failed or ran out of time:\n\n```\n{log}\n```")
        lines.append(f"| {' | '.join(cells)} | {f'{race.target:,}' if race.target else ''} |")
    return lines + failures, not failures


def check(output: Path) -> bool:
    """Run the tests while the contenders warm up, write the result, and return whether everything ran."""
    started = time.monotonic()
    with TemporaryDirectory() as scratch, Path(scratch, "tests.txt").open("w+") as test_log:
        files = [TWO_GPU_TESTS, *TESTS] if torch.cuda.device_count() > 1 else TESTS
        command = ["timeout", str(WARM_UP_SECONDS), sys.executable, "-m", "pytest", *files, *PYTEST_OPTIONS.split()]
        tests = subprocess.Popen(command, stdout=test_log, stderr=test_log)
        races = list(start_races(Path(scratch), workloads.BASE, 200_000))
        tests.wait()
        lines, finished = run_races(races, started + WARM_UP_SECONDS)
        test_log.seek(0)
        lines.append(f"\n## Tests\n\n```\n{test_log.read()}```\n\npytest ended with status {tests.returncode}.")
    cards = f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}"
    machine = f"{cards}, {usable_cores()} CPU cores, torch {torch.__version__}"
    title = f"# GPU check\n\n{machine}. It took {time.monotonic() - started:.0f} s.\n"
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text("\n".join([title, *lines, ""]))
    print(f"{output.read_text()}\nThis result is in {output}.")
    return finished and tests.returncode == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("runs/gpu-check.md"))
    options = parser.parse_args()
    if (problem := gpu_problem()) or not torch.cuda.is_available():
        sys.exit(problem or "The GPU check needs a CUDA device.")
    sys.exit(0 if check(options.output) else 1)
