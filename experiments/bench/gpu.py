"""The CUDA tests, and mtlhate beside its best peers on one GPU. It needs no network: weights and words are random."""

import argparse
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from experiments.bench import workloads
from experiments.bench.turns import Contender
from mtlhate.files import write_text
from mtlhate.model.fast.devices import gpu_problem
from mtlhate.workers import usable_cores

TESTS = ["tests/test_cuda.py", "tests/model/test_acceleration.py", "tests/model/test_fallbacks.py"]
TWO_GPU_TESTS = "tests/test_two_gpus.py"
PYTEST_OPTIONS = "--maxschedchunk 1 -q --tb=short --disable-warnings --durations 3 -p no:benchmark"
MOST_TEST_WORKERS = 6
HEADER = "| BERT-base, posts/s | mtlhate | Best peer | H100 target |\n|---|--:|--:|--:|"


@dataclass(frozen=True)
class Plan:
    """The size of the work, and the seconds that it may take. With eight turns, the defaults add up to 460 s."""

    encoder: dict[str, int]
    posts: int = 200_000
    large_step: int = 512
    small_step: int = 32
    held_out: int = 96  # posts for validation, and as many for testing
    warm_up_seconds: float = 240
    reserve_seconds: float = 60
    turn_seconds: float = 20


CHECK = Plan(workloads.BASE)
REHEARSAL = Plan(workloads.TINY, 160, 16, 2, held_out=8, warm_up_seconds=1800, reserve_seconds=300, turn_seconds=300)


@dataclass
class Race:
    """mtlhate and one peer on the same work."""

    title: str
    target: int | None
    ours: Contender
    peer: Contender
    reserve: Callable[[], Contender] | None = None  # starts an uncompiled peer, if compiling takes too long


def start_races(folder: Path, plan: Plan) -> Iterator[Race]:
    """Start every contender. Ours need more steps than the peers to be timed for a few seconds."""
    count, held_out, large, small = plan.posts, plan.held_out, plan.large_step, plan.small_step
    encoder, posts = workloads.random_encoder(folder / "encoder", plan.encoder), workloads.random_posts(count)

    def trainer(name: str, batch: int, rows: int, **options: bool) -> Contender:
        home = folder / "-".join(["train", str(batch), str(rows), *options])
        splits = workloads.write_splits(posts, home.with_suffix(".parquet"), rows // batch * batch, held_out, held_out)
        settings = {"encoder": encoder, "posts": splits, "batch": batch, "rate": 2e-5, "window": 128}
        return Contender(home, "training", name, **settings, **options)

    peer = partial(trainer, "Trainer, tuned, with our settings")
    ours, large_peer = trainer("mtlhate", large, count - 2 * held_out), partial(peer, large, count // 4)
    yield Race(f"Training, {large} a step", 24_000, ours, large_peer(by_layer=True), large_peer)
    yield Race(f"Training, {small} a step", 5500, trainer("mtlhate", small, count // 8), peer(small, count // 40))

    def scorer(name: str, **arguments: object) -> Contender:
        return Contender(folder / name, "scoring", name, **arguments)

    ready = {"encoder": encoder, "count": count // 3}
    yield Race("Scoring ready tokens", 80_000, scorer("FrozenEncoder", **ready), scorer("padded, compiled", **ready))
    posts.to_csv(many := folder / "many.csv", index=False)
    posts[: count // 5].to_csv(few := folder / "few.csv", index=False)
    model = workloads.briefly_trained(folder / "run", encoder, posts, 64)
    ours = scorer("mtlhate, bf16", model=model, posts=many)
    yield Race("Scoring, file to file", None, ours, scorer("Transformers, length-sorted", model=model, posts=few))


def run_races(races: list[Race], plan: Plan, deadline: float) -> tuple[list[str], bool]:
    """Time each contender in turn. Return the lines of a table and of any failure's log, and whether all finished."""
    for race in races:
        race.ours.wait_until_warm(deadline)
        race.peer.wait_until_warm(deadline)
    for race in races:
        if race.reserve and not race.peer.is_warm:
            race.title, race.peer = f"{race.title} (the peer is not compiled)", race.reserve()
            race.peer.wait_until_warm(time.monotonic() + plan.reserve_seconds)
    lines, failures = [HEADER], []
    for race in races:
        cells = [race.title]
        for contender in (race.ours, race.peer):
            rate = contender.take_turn(plan.turn_seconds)
            cells.append("failed" if rate is None else f"{rate:,.0f}")
            if rate is None:
                log = contender.log.read_text()[-3000:]
                failures.append(f"\n`{contender.folder.name}` failed or ran out of time:\n\n```\n{log}\n```")
        lines.append(f"| {' | '.join(cells)} | {f'{race.target:,}' if race.target else ''} |")
    return lines + failures, not failures


def check(output: Path, plan: Plan) -> bool:
    """Run the tests while the contenders warm up, write the result, and return whether everything ran."""
    started = time.monotonic()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
        test_log = stack.enter_context((scratch / "tests.txt").open("w+"))
        tests = subprocess.Popen(pytest_command(plan), stdout=test_log, stderr=test_log)
        stack.callback(tests.terminate)  # Ctrl-C does not reach them
        races, faults = list[Race](), list[str]()
        try:
            races.extend(start_races(scratch, plan))
        except Exception:  # the tests and the races that did start are still worth having
            faults.append(f"\nNot every race could start:\n\n```\n{traceback.format_exc()}```")
        tests.wait()
        lines, finished = run_races(races, plan, started + plan.warm_up_seconds)
        test_log.seek(0)
        lines += [*faults, f"\n## Tests\n\n```\n{test_log.read()}```\n\npytest ended with status {tests.returncode}."]
    cards = f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}"
    machine = f"{cards}, {usable_cores()} CPU cores, torch {torch.__version__}"
    title = f"# GPU check\n\n{machine}. It took {time.monotonic() - started:.0f} s.\n"
    print(result := "\n".join([title, *lines, ""]))
    write_text(output, result)
    print(f"This result is in {output}.")
    return finished and not faults and tests.returncode == 0


def pytest_command(plan: Plan) -> list[str]:
    """Return the command for the tests. Out of time they are interrupted, so that pytest still reports its failures."""
    files = [TWO_GPU_TESTS, *TESTS] if torch.cuda.device_count() > 1 else TESTS
    limit = ["timeout", "--signal=INT", "--kill-after=10", str(plan.warm_up_seconds - 10)]
    workers = min(usable_cores(), MOST_TEST_WORKERS)
    return [*limit, sys.executable, "-m", "pytest", *files, "-n", str(workers), *PYTEST_OPTIONS.split()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("runs/gpu-check.md"))
    parser.add_argument("--rehearse", action="store_true", help="work at a tiny size, at which the rates mean nothing")
    options = parser.parse_args()
    if (problem := gpu_problem()) or not torch.cuda.is_available():
        sys.exit(problem or "The GPU check needs a CUDA device. Without one, 'make gpu-rehearsal' tries it out.")
    sys.exit(0 if check(options.output, REHEARSAL if options.rehearse else CHECK) else 1)
