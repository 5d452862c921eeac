"""Long posts in training, and the augmentation that teaches a model to find hate inside them."""

import numpy as np
import pandas as pd
import pytorch_lightning as pl

import mtlhate
from mtlhate import MultiTaskDataModule, MultiTaskModule
from tests.support import FORUM, write_config

HARMLESS = FORUM["post"][FORUM["label"] == "none"]


def test_a_long_post_teaches_by_its_end_as_well_as_its_start(tmp_path, encoder):
    rng = np.random.default_rng(0)
    marked = np.arange(200) % 2
    texts = [" ".join(rng.choice(HARMLESS, 5)) + (" rose rose rose rose" if mark else "") for mark in marked]
    config = write_config(tmp_path, encoder, datasets={"long": {"problematic": ["1"]}}, model={"window": 24})
    frames = {"long": pd.DataFrame({"text": texts, "label": marked})}
    scores = {}
    for choice in ("worst", "first"):
        overrides = [f"training.long_posts={choice}", f"output={tmp_path}/{choice}", "training.learning_rate=5e-3"]
        trained = mtlhate.train(config, *overrides, "trainer.max_epochs=8", frames=frames)
        scores[choice] = trained["test"]["long"]["macro_f1"]
    assert scores["worst"] > 0.94
    assert scores["first"] < 0.8


def training_posts(config, *overrides):
    """The tokens that each row of `forum` trains with, by epoch."""
    seen = {}

    class Watch(pl.Callback):
        def on_train_batch_start(self, trainer, module, batch, index):
            for row, windows in zip(batch["forum"].rows, batch["forum"].windows, strict=True):
                seen[trainer.current_epoch, row] = windows[0][1:-1].tolist()

    data = MultiTaskDataModule.from_config(config, *overrides)
    options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "accelerator": "cpu"}
    pl.Trainer(max_epochs=2, callbacks=[Watch()], **options).fit(MultiTaskModule.from_config(config, data), data)
    return seen, data


def test_a_joined_post_stays_whole_among_harmless_training_text(tmp_path, encoder):
    config = write_config(tmp_path, encoder, training={"join_rate": 0.5, "disguise_rate": 0})
    seen, data = training_posts(config)
    tokens, forum = data.tokens["forum"], data.datasets["forum"]
    harmless = {token for row in forum.rows(0) if FORUM["label"][row] == "none" for token in tokens[row]}
    joined = {key: ids for key, ids in seen.items() if ids != tokens[key[1]].tolist()}
    assert 0.4 < len(joined) / len(seen) < 0.6
    assert {row for epoch, row in joined if epoch == 0} != {row for epoch, row in joined if epoch == 1}
    for (_, row), ids in joined.items():
        own = tokens[row].tolist()
        start = next(place for place in range(len(ids)) if ids[place : place + len(own)] == own)
        assert set(ids[:start] + ids[start + len(own) :]) <= harmless
    assert training_posts(config, "training.batch_size=7")[0] == seen


def test_disguises_change_some_training_posts(tmp_path, encoder):
    seen, data = training_posts(write_config(tmp_path, encoder, training={"join_rate": 0, "disguise_rate": 1}))
    assert 0.05 < np.mean([ids != data.tokens["forum"][row].tolist() for (_, row), ids in seen.items()]) < 0.9
