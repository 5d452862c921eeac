"""The CUDA tests, and mtlhate beside its best peers on one GPU. It needs no network: weights and words are random."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from experiments.bench import workloads
from experiments.bench.turns import Contender

TESTS = ["tests/test_cuda.py", "tests/model/test_acceleration.py", "tests/model/test_fallbacks.py"]
PYTEST_OPTIONS = "-n 6 --maxschedchunk 1 -q --tb=short --disable-warnings --durations 3 -p no:benchmark"
WARM_UP_SECONDS, TURN_SECONDS = 240, 25  # with eight contenders, under eight minutes in all
HEADER = "| BERT-base, posts/s | mtlhate | Best peer | H100 target |\n|---|--:|--:|--:|"


@dataclass
class Race:
    """mtlhate and one peer on the same work."""

    title: str
    target: int | None
    ours: Contender
    peer: Contender


def start_races(folder: Path, sizes: dict[str, int], count: int) -> Iterator[Race]:
    """Start every contender. Ours need more steps than the peers to be timed for a few seconds."""
    encoder, posts = workloads.random_encoder(folder / "encoder", sizes), workloads.random_posts(count)

    def trainer(name: str, batch: int, rows: int) -> Contender:
        home = folder / f"train-{batch}-{rows}"
        splits = workloads.write_splits(posts, home.with_suffix(".parquet"), rows // batch * batch, 96, 96)
        return Contender(home, "training", name, encoder=encoder, posts=splits, batch=batch, rate=2e-5, window=128)

    for batch, target, our_rows, peer_rows in [
        (512, 24_000, count - 192, count // 4),
        (32, 5500, count // 8, count // 40),
    ]:
        peer = trainer("Trainer, tuned, with our recipe", batch, peer_rows)
        yield Race(f"Training, {batch} a step", target, trainer("mtlhate", batch, our_rows), peer)

    def scorer(name: str, **arguments: object) -> Contender:
        return Contender(folder / name, "scoring", name, **arguments)

    ready = {"encoder": encoder, "count": count // 3}
    yield Race("Scoring ready tokens", 80_000, scorer("FrozenEncoder", **ready), scorer("padded, compiled", **ready))
    posts[: count // 5].to_csv(file := folder / "posts.csv", index=False)
    files = {"model": workloads.briefly_trained(folder / "run", encoder, posts, 64), "posts": file}
    yield Race("Scoring, file to file", None, scorer("mtlhate, bf16", **files), scorer("length-sorted bf16", **files))


def run_races(races: list[Race], deadline: float) -> tuple[list[str], bool]:
    """Time each contender in turn. Return the lines of a table and of any failure's log, and whether all finished."""
    for race in races:
        race.ours.wait_until_warm(deadline)
        race.peer.wait_until_warm(deadline)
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
        command = ["timeout", str(WARM_UP_SECONDS), sys.executable, "-m", "pytest", *TESTS, *PYTEST_OPTIONS.split()]
        tests = subprocess.Popen(command, stdout=test_log, stderr=test_log)
        races = list(start_races(Path(scratch), workloads.BASE, 200_000))
        tests.wait()
        lines, finished = run_races(races, started + WARM_UP_SECONDS)
        test_log.seek(0)
        lines.append(f"\n## Tests\n\n```\n{test_log.read()}```\n\npytest ended with status {tests.returncode}.")
    machine = f"{torch.cuda.get_device_name()}, {os.cpu_count()} CPU cores, torch {torch.__version__}"
    title = f"# GPU check\n\n{machine}. It took {time.monotonic() - started:.0f} s.\n"
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text("\n".join([title, *lines, ""]))
    print(f"{output.read_text()}\nThis result is in {output}.")
    return finished and tests.returncode == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("runs/gpu-check.md"))
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("The GPU check needs a CUDA device.")
    sys.exit(0 if check(options.output) else 1)
