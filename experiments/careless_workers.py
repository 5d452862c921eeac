"""How well `annotate workers` finds simulated careless workers among real ones.

python -m experiments.careless_workers DATA_DIR
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import mtlhate

KINDS = ("random", "two labels", "constant", "alternating")


def md_agreement(data_dir: Path, split: str) -> tuple[pd.DataFrame, list[str]]:
    items = json.loads((data_dir / "md-agreement" / f"MD-Agreement_{split}.json").read_text())
    votes = [
        (item, *vote)
        for item, facts in items.items()
        for vote in zip(facts["annotators"].split(","), facts["annotations"].split(","), strict=True)
    ]
    return pd.DataFrame(votes, columns=["item", "worker", "label"]).drop_duplicates(["item", "worker"]), ["0", "1"]


def convabuse(data_dir: Path) -> tuple[pd.DataFrame, list[str]]:
    """First votes, on three levels."""
    levels = {"1": "neutral", "0": "neutral", "-1": "mild", "-2": "strong", "-3": "strong"}
    table = pd.concat(pd.read_csv(path, dtype=str) for path in sorted((data_dir / "convabuse").glob("*.csv")))
    ticks = table.reset_index(drop=True).filter(like="_is_abuse.").stack().dropna()
    votes = ticks[ticks.str.startswith("1")].index.to_frame(index=False, name=["item", "column"])
    worker, level = votes.pop("column").str.split("_is_abuse.", expand=True, regex=False).T.to_numpy()
    return votes.assign(worker=worker, label=[levels[key] for key in level]), ["neutral", "mild", "strong"]


def with_careless(votes: pd.DataFrame, labels: list[str], seed: int) -> pd.DataFrame:
    """A fifth as many workers again, and at least four, each on 20 to 300 random items."""
    random, parts = np.random.default_rng(seed), [votes]
    for number in range(max(votes["worker"].nunique() // 5, len(KINDS))):
        items = random.choice(votes["item"].unique(), int(20 * 15 ** random.random()), replace=False)
        kind, order = KINDS[number % len(KINDS)], random.permutation(labels)
        answers = {
            "random": random.choice(labels, len(items)),
            "two labels": random.choice(order[:2], len(items)),
            "constant": order[0],
            "alternating": np.resize(order[:2], len(items)),
        }[kind]
        parts.append(pd.DataFrame({"item": items, "worker": f"careless {kind} {number}", "label": answers}))
    return pd.concat(parts)


def measure(votes: pd.DataFrame, labels: list[str], seeds: range) -> dict[str, float]:
    rounds = []
    for seed in seeds:
        with TemporaryDirectory() as folder:
            with_careless(votes, labels, seed).to_csv(path := Path(folder, "votes.csv"), index=False)
            mtlhate.review_workers(path, Path(folder, "workers.csv"), labels=",".join(labels))
            rounds.append(pd.read_csv(Path(folder, "workers.csv")))
    workers = pd.concat(rounds, ignore_index=True)
    kinds = workers["worker"].str.extract(r"careless (.+) \d+")[0]
    careless, blocked = kinds.notna(), workers["blocked"]
    return {
        "real workers": votes["worker"].nunique(),
        "precision": careless[blocked].mean(),
        "recall": blocked[careless].mean(),
        "recall of their votes": np.average(blocked[careless], weights=workers["votes"][careless]),
        "real workers blocked": blocked[~careless].mean(),
        **blocked.groupby(kinds).mean().add_prefix("recall, "),
    }


if __name__ == "__main__":
    data = Path(sys.argv[1])
    sources = {f"MD-Agreement, {split}": md_agreement(data, split) for split in sys.argv[2:] or ["test"]}
    sources |= {} if sys.argv[2:] else {"ConvAbuse": convabuse(data)}
    print(pd.DataFrame({name: measure(*source, range(5)) for name, source in sources.items()}).round(3))
