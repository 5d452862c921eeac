"""The losses of fixed-seed runs, so that a change to the code cannot change what is learned without notice.

After a deliberate change to the recipe, run this file with REPIN=1 and review the difference.
"""

import json
import os
from pathlib import Path

import pytest

from tests.support import DATASETS, cli, wandb_history, write_config
from tests.training.test_soft_labels import FORUM, HATEFUL, solid

PINNED = Path(__file__).with_name("pinned_losses.json")
LEVELS = DATASETS | {"kind": DATASETS["chat"] | {"problematic": None, "labels": {"neutral": None}, "parent": "chat"}}
CATEGORISED = DATASETS | {"chat": DATASETS["chat"] | {"categories": {"abuse": ["abuse", "hate"]}}}
RUNS = {
    "default": {"recipe": "default", "model": {"window": 16, "by_sentence": False}, "datasets": CATEGORISED},
    "plain": {},
    "dropout and passes": {"model": {"dropout": 0.1}, "training": {"tokens_per_pass": 200}},
    "paper": {"recipe": "paper", "training": {"nch_epochs": 1}},
    "hierarchy and weights": {"datasets": LEVELS | {"forum": DATASETS["forum"] | {"weight": 3}}},
    "soft labels": {"datasets": DATASETS | {"offenseval2020_en_a": {}}},
}


@pytest.mark.parametrize("name", RUNS)
def test_a_fixed_seed_gives_the_pinned_losses(tmp_path, encoder, name):
    distant = {"text": "so " + FORUM["post"], "average": 0.2 + 0.5 * HATEFUL, "std": 0.1}
    data_dir = solid(tmp_path, "a", distant, ["OFF", "NOT"])
    config = write_config(tmp_path, encoder, data_dir=str(data_dir), **{"recipe": "plain"} | RUNS[name])
    cli("train", config, "wandb.mode=offline", "trainer.log_every_n_steps=1").ok()

    losses = {}
    for row in wandb_history(tmp_path / "run"):
        for key in filter(lambda key: key.count("/") == 2 and key.endswith("/loss"), row):
            losses.setdefault(key, []).append(round(row[key], 5))
    if os.environ.get("REPIN"):
        pinned = json.loads(PINNED.read_text()) | {name: losses}
        PINNED.write_text(json.dumps(pinned).replace("], ", "],\n  ").replace("}, ", "},\n ") + "\n")

    pinned = json.loads(PINNED.read_text())[name]
    assert losses == {key: pytest.approx(values, abs=2e-4) for key, values in pinned.items()}
