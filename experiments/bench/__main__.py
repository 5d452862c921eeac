"""mtlhate and its peers, side by side: make bench ARGS="train score --repeats 3"."""

import argparse
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import pandas as pd

import mtlhate
from experiments.bench import host, scoring, workloads
from experiments.bench.commands import Inputs, time_commands
from experiments.bench.exits import print_agreement
from experiments.bench.overload import print_overload
from experiments.bench.race import race, run_once
from experiments.bench.serving import time_serving
from experiments.bench.students import print_trade_off
from mtlhate.config.schema import default_data_dir
from mtlhate.files import remove
from mtlhate.training.early_exit import VALIDATION_POSTS

MINILM, BERT = "sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-uncased"
TITLES, RATES = {MINILM: "MiniLM", BERT: "BERT-base"}, {MINILM: 2e-4, BERT: 5e-5}
USUAL_SUITES = ["train", "compiled", "score", "single", "serve", "scale", "zeroshot", "commands"]
SCORERS = [
    "mtlhate",
    "mtlhate, int8, every layer",
    "Transformers, length-sorted",
    "ONNX Runtime, int8",
    "OpenVINO, int8",
]
OURS = ["mtlhate", "mtlhate, sampled backward pass"]
TUNED = ["Trainer, tuned", "Trainer, tuned, with our settings"]


@dataclass
class Bench:
    data_dir: Path
    folder: Path
    repeats: int
    only: list[str]
    model: Path | None
    given_students: list[Path]
    overload_seconds: float

    def train(self) -> None:
        for encoder, kind, count, test, extra in [
            (MINILM, "mixed", 3072, 1024, ["mtlhate, eight datasets", "Trainer, defaults"]),
            (MINILM, "long", 384, 128, []),
            (BERT, "tweets", 512, 256, []),
        ]:
            posts = workloads.write_splits(self._posts(kind), self.folder / "train.parquet", count, 96, test)
            title = f"Training {TITLES[encoder]} on {count:,} {kind} posts, 32 a step"
            settings = {"encoder": encoder, "posts": posts, "batch": 32, "rate": RATES[encoder]}
            settings["window"] = 256 if kind == "long" else 128  # padding to 512 would cripple the peers
            race(title, "training", [*OURS, *extra, *TUNED], self.repeats, **settings)

    def compiled(self) -> None:
        """Time what a long job would see: the second half of the steps, with the peers compiled."""
        posts = workloads.write_splits(self._posts("mixed"), self.folder / "train.parquet", 3072, 96, 32)
        settings = {"encoder": MINILM, "posts": posts, "batch": 32, "rate": RATES[MINILM], "window": 128, "warm": True}
        race("Training MiniLM once warm, peers compiled", "training", [*OURS, *TUNED], self.repeats, **settings)

    def score(self) -> None:
        """Race the given model, or else a briefly trained one of each size, which has enough posts for early exits."""
        sizes = [(self.model, 4096)] if self.model else [(self._exiting(MINILM), 4096), (self._exiting(BERT), 1024)]
        for model, count in sizes:
            remove(int8 := self.folder / "int8")
            scoring.quantize_for_engines(model, int8, self._posts("mixed")["text"][:512].tolist())
            exact = mtlhate.Detector.load(model, precision="fp32")
            for kind, posts in self._workloads(count).items():
                reference = exact.predict(pd.read_csv(posts, keep_default_na=False)["text"])
                title = f"Scoring {len(reference):,} {kind} with {model}, file to file"
                race(title, "scoring", SCORERS, self.repeats, reference, model=model, posts=posts)

    def exits(self) -> None:
        corpora = {name: workloads.raw_posts(self.data_dir, (name,))["text"] for name in ("waseem", "hatecheck")}
        corpora |= workloads.optional_posts(self.data_dir)
        samples = {name: posts.sample(min(len(posts), 4096), random_state=0) for name, posts in corpora.items()}
        print_agreement(self.model or self._exiting(MINILM), samples)

    def students(self) -> None:
        """Set the model beside the given students, or else beside the one that `distill` makes of it by default."""
        if not self.model:
            sys.exit("The suite 'students' needs --model, with a model that has the categories hate and abuse.")
        with TemporaryDirectory() as folder:
            if not self.given_students:
                mtlhate.distill(self.model, [], Path(folder, "student"), data_dir=self.data_dir)
            print_trade_off([self.model, *(self.given_students or [Path(folder, "student")])], self.data_dir)

    def single(self) -> None:
        names = ["Detector.predict", "Detector.predict, fp32", "bare Transformers call"]
        model, posts = self._minilm(), self._unseen("mixed", 100)
        race("One post a call, MiniLM", "scoring", names, self.repeats, model=model, posts=posts)
        print(f"\n`mtlhate --help`: {_process_seconds('--help')}")
        ten = ["predict", self.model or model, self._unseen("mixed", 10), "-o", self.folder / "ten.csv"]
        print(f"`mtlhate predict` on ten posts: {_process_seconds(*ten)}")

    def serve(self) -> None:
        time_serving(self.model or self._minilm(), self._unseen("tweets", 4096), self.repeats)

    def overload(self) -> None:
        print_overload(self._tiny()[1], self._posts("mixed")["text"].tolist(), self.overload_seconds)

    def commands(self) -> None:
        time_commands(Inputs(self.data_dir, self.folder), (MINILM, self._minilm()), self._tiny(), self.only)

    def host(self) -> None:
        """Measure what the host must do beside a GPU: for a training step, and for each post that is scored."""
        raw = workloads.raw_posts(self.data_dir, workloads.CORPORA).drop_duplicates("text")
        raw = raw.sample(frac=1, random_state=0)
        encoder = workloads.random_encoder(self.folder / "narrow", host.NARROW, tokenizer=MINILM)
        posts = workloads.write_splits(raw, self.folder / "steps.parquet", 9600, 256, 256)
        print("\n| Datasets | Posts a step | Recipe | Workers | ms a step | Range |\n|--:|--:|---|--:|--:|--:|")
        for job in [(1, 32, "plain", 0), (8, 64, "plain", 0), (8, 64, "default", 2), (8, 64, "default", 0)]:
            settings = dict(zip(["datasets", "batch", "recipe", "workers"], job, strict=True))
            times = self._repeated("step", "milliseconds", posts=posts, encoder=encoder, **settings)
            cells = [*map(str, job), f"{median(times):.2f}", f"{min(times):.2f}-{max(times):.2f}"]
            print(f"| {' | '.join(cells)} |", flush=True)

        raw[:32_768].to_parquet(posts := self.folder / "raw.parquet")
        model = self.model or workloads.briefly_trained(self.folder / "robust", MINILM, raw, 2048, recipe="default")
        print("\n| On one core | Posts/s | Range |\n|---|--:|--:|")
        for name, options in [("preparation", {}), ("feeding", {"suffix": "parquet"}), ("feeding", {"suffix": "csv"})]:
            rates = self._repeated(name, "rate", model=model, posts=posts, **options)
            title = ", ".join([name, *options.values()])
            print(f"| {title} | {median(rates):,.0f} | {min(rates):,.0f}-{max(rates):,.0f} |", flush=True)

    def _repeated(self, name: str, figure: str, **arguments: object) -> list[float]:
        figures = []
        for _ in range(self.repeats):
            with TemporaryDirectory() as folder:
                figures.append(run_once("host", name, arguments, folder)[figure])
        return figures

    def bulk(self) -> None:
        """Score and analyse as many posts as the paper's study has, with a real encoder."""
        model = self._minilm()
        given = Inputs(self.data_dir, self.folder).of(300_000, MINILM, model)
        with TemporaryDirectory() as folder:
            print("\n**300,000 posts with MiniLM**\n\n| Command | Seconds | Peak GB |\n|---|--:|--:|")
            for name in ("predict", "analyze"):
                result = run_once("calls", "command line", {"name": name, "given": given}, folder)
                print(f"| `{name}` | {result['seconds']:.0f} | {result['gigabytes']:.2f} |", flush=True)
                given["posts"] = f"{folder}/scored.csv"

    def scale(self) -> None:
        """Time the start of training on a million distinct posts, before and after their tokens are cached."""
        posts = self._posts("mixed").sample(1_000_000, replace=True, random_state=0, ignore_index=True)
        posts["text"] += " " + posts.index.astype(str)
        posts.to_csv(file := self.folder / "million.csv", index=False)
        remove(cache := self.folder / "cache")
        dataset = {"path": str(file), "problematic": ["1"]}
        config = {"cache_dir": cache, "model": {"encoder": MINILM}, "datasets": {"million": dataset}}
        for title in ("A million rows, first run", "A million rows, second run"):
            race(title, "training", ["until the first step"], 1, config=config)

    def zeroshot(self) -> None:
        for model in ("google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"):
            for precision in ("fp32", "bf16"):
                settings = {"model": model, "posts": self._unseen("tweets", 192), "precision": precision}
                title = f"Prompting {model} about 192 tweets in {precision}"
                race(title, "zeroshot", ["mtlhate", "generate, length-sorted"], self.repeats, **settings)

    def solid(self) -> None:
        """Time the start of training on distinct rows in SOLID's form, made from its sample."""
        source, home = self.data_dir / "offenseval2020" / "en", self.folder / "data" / "offenseval2020" / "en"
        shutil.copytree(
            source, home, dirs_exist_ok=True, ignore=shutil.ignore_patterns("task_*"), copy_function=shutil.copyfile
        )
        sample = pd.read_csv(self.data_dir / "solid-sample" / "task_b_distant.tsv", sep="\t", keep_default_na=False)
        for count in (100_000, 1_000_000):
            rows = sample.sample(count, replace=True, random_state=0, ignore_index=True)
            rows["text"] += " " + rows.index.astype(str)
            rows.to_csv(home / "task_a_distant.tsv", sep="\t", index=False)
            remove(cache := self.folder / "cache")
            config = {"cache_dir": cache, "data_dir": self.folder / "data", "datasets": ["offenseval2020_en_a"]}
            race(f"{count:,} rows of SOLID", "training", ["until the first step"], 1, config=config)

    def _posts(self, kind: str) -> pd.DataFrame:
        return workloads.select(workloads.real_posts(self.data_dir), kind)

    def _unseen(self, kind: str, count: int) -> Path:
        """Write the last posts to a file. The models are trained on the first."""
        self._posts(kind)[-count:].to_csv(path := self.folder / f"{kind}.csv", index=False)
        return path

    def _trained(self, name: str, encoder: str | Path, posts: pd.DataFrame, count: int) -> Path:
        return workloads.briefly_trained(self.folder / name, encoder, posts, count)

    def _tiny(self) -> tuple[Path, Path]:
        """Return a tiny encoder, and a model that is trained from it."""
        sizes = workloads.TINY | {"num_hidden_layers": 2}  # so that a student can be cut from it
        encoder = workloads.random_encoder(self.folder / "tiny", sizes, tokenizer=MINILM)
        return encoder, self._trained("tiny-run", encoder, self._posts("mixed"), 2048)

    def _minilm(self) -> Path:
        return self._trained(TITLES[MINILM], MINILM, self._posts("mixed"), 2048)

    def _exiting(self, encoder: str) -> Path:
        run = self.folder / f"{TITLES[encoder]}-with-exits"
        return workloads.briefly_trained(run, encoder, self._posts("mixed"), 8192, validation=VALIDATION_POSTS + 100)

    def _workloads(self, count: int) -> dict[str, Path]:
        files = {
            "tweets of hate corpora": self._unseen("tweets", count),
            "long posts": self._unseen("long", count // 8),
        }
        if (everyday := workloads.optional_posts(self.data_dir).get("politicians")) is not None:
            files["everyday tweets"] = self.folder / "everyday.csv"
            everyday.sample(min(count, len(everyday)), random_state=0).to_csv(files["everyday tweets"], index=False)
        return files


def _process_seconds(*arguments: object) -> str:
    times = []
    for _ in range(9):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "mtlhate", *map(str, arguments)], check=True, capture_output=True)
        times.append(time.perf_counter() - started)
    return f"{median(times):.2f} s ({min(times):.2f}-{max(times):.2f})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites",
        nargs="*",
        help=f"{', '.join(USUAL_SUITES)} (these by default), exits, students, bulk, solid, host, overload",
    )
    parser.add_argument("--data-dir", type=Path, default=default_data_dir())
    parser.add_argument("--folder", type=Path, default=Path("runs/bench"))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", action="append", default=[], help="a command to time in the suite 'commands'")
    parser.add_argument("--model", type=Path, help="the model for score, exits, students, single, host and serve")
    parser.add_argument("--student", type=Path, action="append", default=[], help="a model for the suite 'students'")
    parser.add_argument("--seconds", type=float, default=600, help="the length of the suite 'overload'")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(
        options.data_dir, options.folder, options.repeats, options.only, options.model, options.student, options.seconds
    )
    try:
        for suite in options.suites or USUAL_SUITES:
            getattr(bench, suite)()
    except mtlhate.MtlhateError as error:
        sys.exit(f"Error: {error}")
