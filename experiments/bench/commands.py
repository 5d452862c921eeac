"""Every command and its Python call: on little input with MiniLM, then on the usual size and ten times that.

The larger inputs take a tiny encoder, as a real one's cost is linear and would hide all the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import yaml

from experiments.bench import workloads
from experiments.bench.calls import CALLS
from experiments.bench.race import run_once

SMALL = 300
USUAL = dict.fromkeys(["datasets check", "train", "predict", "annotate select", "analyze"], 100_000)  # rows
USUAL |= dict.fromkeys(["experiment", "serve", "evaluate", "distill", "zeroshot", "annotate export"], 10_000)
USUAL["evaluate --against"] = USUAL["evaluate"]
USUAL |= {"annotate workers": 160_000, "annotate aggregate": 160_000, "adapt": 1000, "explain": 1000}
HEADER = "| Command | Small | Usual rows | Usual | Ten times that | Peak GB at those two |\n|---|--:|--:|--:|--:|--:|"


@dataclass
class Inputs:
    data_dir: Path
    folder: Path
    made: set[Path] = field(default_factory=set)

    @cached_property
    def source(self) -> pd.DataFrame:
        """The posts come uncleaned, from corpora that no speed was tuned on."""
        return workloads.raw_posts(self.data_dir, ("dynahate", "olid_a"))

    def of(self, rows: int, encoder: str | Path, model: Path) -> dict[str, str]:
        home = self.folder / f"rows-{rows}"
        files = {name: home / f"{name}.csv" for name in ("posts", "scored", "votes")}
        if home not in self.made:
            self.made.add(home)
            self._write(rows, home)
        settings = {"model": {"encoder": str(encoder)}, "trainer": {"max_epochs": 1, "devices": 1}}
        for name, paths in (("job", [files["posts"]]), ("folds", sorted(home.glob("part-*.csv")))):
            datasets = {path.stem: {"path": str(path), "problematic": ["1"]} for path in paths}
            files[name] = home / f"{name}-{Path(encoder).name}.yaml"
            files[name].write_text(yaml.safe_dump(settings | {"datasets": datasets}))
        given = files | {"data": self.data_dir, "encoder": encoder, "model": model}
        return {name: str(value) for name, value in given.items()} | {
            "text": " ".join(self.source["text"][:1000])[:rows]
        }

    def _write(self, rows: int, home: Path) -> None:
        home.mkdir(parents=True, exist_ok=True)
        random, index = np.random.default_rng(0), pd.RangeIndex(rows)
        posts = self.source.sample(rows, replace=True, random_state=0, ignore_index=True)
        posts["text"] += " " + index.astype(str)
        posts["author"] = "writer" + pd.Series(random.zipf(1.3, rows) % (rows // 10)).astype(str)
        posts["date"] = pd.Timestamp("2012") + pd.to_timedelta(random.integers(3e8, size=rows), "s")
        posts.to_csv(home / "posts.csv", index=False)
        posts.assign(problematic=posts["label"] == 1).to_csv(home / "scored.csv", index=False)
        for part in range(3):
            posts[part::3].to_csv(home / f"part-{part}.csv", index=False)
        items, places = np.divmod(index, 8)
        votes = {"item": items, "worker": (items // 10 * 8 + places) % max(rows // 350, 8)}
        votes["label"] = random.choice(["neutral", "abuse", "hate"], rows, p=[0.8, 0.12, 0.08])
        pd.DataFrame(votes).to_csv(home / "votes.csv", index=False)


def time_commands(inputs: Inputs, real: tuple[str, Path], tiny: tuple[Path, Path], names: Sequence[str]) -> None:
    """Print each command's times. `real` and `tiny` are each an encoder and a model trained from it."""
    print(f"\n**Seconds: the command's whole process / the Python call**\n\n{HEADER}", flush=True)
    for name in names or CALLS:
        sizes = [USUAL[name], 10 * USUAL[name]] if name in USUAL else []
        cases = [inputs.of(SMALL, *real), *(inputs.of(rows, *tiny) for rows in sizes)]
        times, peaks = zip(*(measure(name, given, inputs.of(SMALL, *tiny)) for given in cases), strict=True)
        cells = [f"`{name}`", times[0], *([f"{sizes[0]:,}", *times[1:], ", ".join(peaks[1:])] if sizes else [""] * 4)]
        print(f"| {' | '.join(cells)} |", flush=True)


def measure(name: str, given: dict[str, str], warm_up: dict[str, str] | None) -> tuple[str, str]:
    """Return each interface's seconds and the command's peak memory. Without `warm_up`, only the command runs."""
    with TemporaryDirectory() as folder:
        command = run_once("calls", "command line", {"name": name, "given": given}, folder)
    seconds = f"{command['seconds']:.1f}"
    if warm_up and CALLS[name][1]:
        with TemporaryDirectory() as folder:
            call = run_once("calls", "Python", {"name": name, "given": given, "warm_up": warm_up}, folder)
        seconds += f" / {call['call']:.1f}"
    return seconds, f"{command['gigabytes']:.2f}"
