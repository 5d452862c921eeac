"""The public classes under Trainers that know nothing of mtlhate."""

import contextlib
import doctest
import inspect
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch

import mtlhate
from mtlhate import DatasetModule, Detector, FrameDataset, MtlhateError, MultiTaskDataModule, MultiTaskModule
from tests.support import CHAT, FORUM, cli, free_port, metrics, weights, write_config

QUIET = {"accelerator": "cpu", "enable_progress_bar": False, "enable_model_summary": False}
BARE = QUIET | {"logger": False, "enable_checkpointing": False}

SCRIPT = """
import sys
import pytorch_lightning as pl, torch
from mtlhate import Detector, MultiTaskDataModule, MultiTaskModule, ParallelHeads

config, folder = sys.argv[1:]
for name, callbacks in {"in turn": [], "parallel": [ParallelHeads()]}.items():
    data = MultiTaskDataModule.from_config(config)
    module = MultiTaskModule.from_config(config, data, "training.tokens_per_pass=100")
    trainer = pl.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", max_epochs=2, gradient_clip_val=0.5, accumulate_grad_batches=3,
        default_root_dir=folder, enable_progress_bar=False, log_every_n_steps=1, callbacks=[
            *callbacks, pl.callbacks.EarlyStopping("validation/macro_f1", mode="max"),
            pl.callbacks.ModelCheckpoint(monitor="validation/macro_f1", mode="max"),
        ],
    )
    trainer.fit(module, data)
    loss = trainer.callback_metrics["train/loss"]
    (tested,) = trainer.test(module, data, verbose=False)
    module.save_detector(f"{folder}/{name}/model", data)
    Detector.load(f"{folder}/{name}/model")
    torch.save((loss, tested), f"{folder}/{name}/rank{trainer.global_rank}.pt")
"""


@pytest.fixture
def config(tmp_path, encoder):
    return write_config(tmp_path, encoder, model={"verdicts": ["joint", "nch"]}, training={"nch_epochs": 1})


def fitted(config, *overrides, ckpt_path=None, **options):
    data = MultiTaskDataModule.from_config(config, *overrides)
    module = MultiTaskModule.from_config(config, data, *overrides)
    trainer = pl.Trainer(**BARE | {"default_root_dir": config.parent} | options)
    trainer.fit(module, data, ckpt_path=ckpt_path)
    return trainer, module, data


def test_a_stock_trainer_gives_the_model_and_the_metrics_of_mtlhate_train(config, tmp_path):
    mtlhate.train(config)
    trainer, module, data = fitted(config, max_epochs=2, gradient_clip_val=1.0, callbacks=[mtlhate.SelectBest()])
    assert {"train/loss", "validation/macro_f1", "train/chat/loss"} <= set(trainer.callback_metrics)
    (tested,) = trainer.test(module, data, verbose=False)
    module.save_detector(tmp_path / "own" / "model", data)
    torch.testing.assert_close(weights(tmp_path / "own"), weights(tmp_path / "run"), atol=0, rtol=0)
    assert tested["test/macro_f1"] == pytest.approx(metrics(tmp_path / "run")["mean_test_macro_f1"])
    assert Detector.load(tmp_path / "own").threshold == Detector.load(tmp_path / "run").threshold
    with pytest.raises(MtlhateError, match="exists already"):
        module.save_detector(tmp_path / "own" / "model", data)


def test_two_ranks_equal_one_with_and_without_parallel_heads(config, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "script.py", config, tmp_path]
    job = subprocess.run(command, env=os.environ | {"MASTER_PORT": str(free_port())}, capture_output=True, timeout=300)
    assert job.returncode == 0, job.stderr.decode()

    trainer, module, data = fitted(config, max_epochs=2, gradient_clip_val=0.5, accumulate_grad_batches=3)
    expected = (trainer.callback_metrics["train/loss"], trainer.test(module, data, verbose=False)[0])
    module.save_detector(tmp_path / "alone" / "model", data)
    for name in ("in turn", "parallel"):
        torch.testing.assert_close(weights(tmp_path / name), weights(tmp_path / "alone"), atol=1e-5, rtol=0)
        for rank in (0, 1):
            torch.testing.assert_close(torch.load(tmp_path / name / f"rank{rank}.pt"), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("algorithm", ["norm", "value"])
def test_the_trainers_clipping_applies(config, precision, algorithm):
    sizes = []

    class Watch(pl.Callback):
        def on_train_batch_end(self, trainer, module, *_):
            gradients = torch.cat([p.grad.flatten() for p in module.parameters() if p.grad is not None])
            sizes.append(float(gradients.norm(2 if algorithm == "norm" else torch.inf)))

    clipping = {"gradient_clip_val": 1e-3, "gradient_clip_algorithm": algorithm}
    fitted(config, max_steps=2, precision=precision, callbacks=[Watch()], **clipping)
    assert sizes == pytest.approx([1e-3, 1e-3], rel=1e-2)


def test_accumulation_takes_each_row_once_an_epoch_and_resumes_exactly(config, tmp_path):
    rows = []

    class Watch(pl.Callback):
        def on_train_batch_start(self, trainer, module, batch, index):
            rows.append((trainer.current_epoch, batch["forum"].rows))

    saver = pl.callbacks.ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1)
    options = {"max_epochs": 2, "accumulate_grad_batches": 3, "enable_checkpointing": True}
    _, whole, data = fitted(config, "model.dropout=0.1", callbacks=[saver, Watch()], **options)
    for epoch in (0, 1):
        taken = np.concatenate([part for number, part in rows if number == epoch])
        assert sorted(taken) == data.datasets["forum"].rows(0).tolist()
    for step in (1, 4):
        _, resumed, _ = fitted(config, "model.dropout=0.1", ckpt_path=tmp_path / f"step={step}.ckpt", **options)
        torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("options", [{"fast_dev_run": True}, {"max_epochs": -1, "max_time": {"seconds": 0}}])
def test_short_and_endless_runs(config, options):
    trainer, module, _ = fitted(config, **options)
    assert trainer.global_step <= 1
    assert all(parameter.isfinite().all() for parameter in module.parameters())


def test_a_checkpoint_loads_without_the_data_and_every_way_to_predict_agrees(config, tmp_path):
    trainer, module, data = fitted(config, max_steps=3)
    trainer.save_checkpoint(tmp_path / "three.ckpt")
    module.save_detector(tmp_path / "model", data)
    texts = CHAT["message"][:5].tolist()
    expected = Detector.load(tmp_path / "model").predict(texts, heads=True)["chat_p_hate"]

    loaded = MultiTaskModule.load_from_checkpoint(tmp_path / "three.ckpt").eval()
    assert loaded.hparams["training"]["learning_rate"] == 1e-3
    np.testing.assert_allclose(loaded(texts)["chat"].softmax(1)[:, 1].detach(), expected, atol=1e-5)
    (predicted,) = pl.Trainer(**BARE).predict(loaded, torch.utils.data.DataLoader(texts, 5))
    np.testing.assert_allclose(predicted["chat_p_hate"], expected, atol=1e-5)
    assert len(pl.Trainer(**BARE).predict(loaded, data)[0]["forum_label"]) == 30


def test_the_module_and_its_data_can_be_sent_to_spawned_processes(config):
    data = MultiTaskDataModule.from_config(config)
    module, data = pickle.loads(pickle.dumps((MultiTaskModule.from_config(config, data), data)))
    trainer = pl.Trainer(**BARE, max_steps=1)
    trainer.fit(module, data)
    assert trainer.callback_metrics["train/loss"] > 0


def test_data_that_does_not_fit_the_module_is_refused(config):
    module = MultiTaskModule.from_config(config, MultiTaskDataModule.from_config(config))
    for override, cause in [("model.cleaning=paper", "tokenise differently"), ("datasets=[chat]", "has the tasks")]:
        with pytest.raises(MtlhateError, match=cause):
            pl.Trainer(**BARE, max_steps=1).fit(module, MultiTaskDataModule.from_config(config, override))


def test_settings_that_would_be_ignored_are_refused(encoder):
    def fit(loaders=False, options=None, forum=None, data=None, module=None):
        forum = FrameDataset("forum", FORUM, text="post", problematic=["hate"], **forum or {})
        data = MultiTaskDataModule([forum], {"encoder": encoder}, data)
        module = MultiTaskModule(data.tasks, {"encoder": encoder}, module)
        pl.Trainer(**BARE, max_steps=1, **options or {}).fit(module, data.train_dataloader() if loaders else data)

    for arguments, cause in [
        ({"loaders": True}, "the MultiTaskDataModule itself"),
        ({"options": {"overfit_batches": 1}}, "overfit_batches"),
        ({"forum": {"loss": "focal"}}, "names a loss"),
        ({"module": {"batch_size": 4}}, "is read by the MultiTaskDataModule"),
        ({"data": {"learning_rate": 0.1}}, "is read by the MultiTaskModule"),
        ({"module": {"select_on": ["forun"]}}, "names no dataset"),
    ]:
        with pytest.raises(MtlhateError, match=cause):
            fit(**arguments)


def test_a_dataset_in_two_datamodules_has_each_ones_split(encoder):
    forum = FrameDataset("forum", FORUM, text="post", problematic=["hate"])
    first, second = (MultiTaskDataModule([forum], {"encoder": encoder}, seed=seed) for seed in (0, 1))
    first.setup()
    test_rows = first.datasets["forum"].rows(2).tolist()
    second.setup()
    assert first.datasets["forum"].rows(2).tolist() == test_rows != second.datasets["forum"].rows(2).tolist()


def test_a_module_is_never_tested_on_what_it_trained_on_even_through_a_checkpoint(config, tmp_path):
    trainer, _, data = fitted(config, max_steps=1)
    trainer.save_checkpoint(path := tmp_path / "one.ckpt")
    module, again = MultiTaskModule.load_from_checkpoint(path), MultiTaskDataModule.load_from_checkpoint(path)
    module.save_detector(tmp_path / "model", again)
    assert again.datasets["chat"].summary() == data.datasets["chat"].summary()

    other = MultiTaskDataModule.from_config(config, "seed=5")
    with contextlib.suppress(MtlhateError):  # no test post may be left at all
        pl.Trainer(**BARE).test(module, other, verbose=False)
    assert set(other.datasets["forum"].rows(2)) < set(data.datasets["forum"].rows(2))


def test_the_tuner_can_set_the_learning_rate(config):
    _, module, data = fitted(config, max_steps=1)
    module.learning_rate = 0.5
    (trainer := pl.Trainer(**BARE, max_steps=1)).fit(module, data)
    assert trainer.optimizers[0].param_groups[0]["initial_lr"] == 0.5


class Board(DatasetModule):
    problematic = ("hate",)
    calls = ()

    def prepare_data(self):
        self.calls += ("prepare_data",)

    def setup(self, stage=None):
        self.calls += ("setup",)
        super().setup(stage)

    def train_dataloader(self):
        self.calls += ("train_dataloader",)
        return super().train_dataloader()

    def read(self):
        return FORUM.rename(columns={"post": "text"})

    def __getitem__(self, rows):
        batch = super().__getitem__(rows)
        batch.texts = [f"rose {text}" for text in batch.texts]
        return batch


def test_a_dataset_is_a_datamodule_on_its_own():
    class Counter(pl.LightningModule):
        texts = ()

        def test_step(self, batch, index):
            self.texts += tuple(batch.texts)

    pl.Trainer(**BARE).test(counter := Counter(), board := Board(), verbose=False)
    training = [text for batch in board.train_dataloader() for text in batch.texts]
    assert (len(training), len(counter.texts)) == (120, 15)
    assert not set(training) & set(counter.texts)


def test_a_datasets_own_hooks_and_texts_are_used_beside_others(encoder):
    data = MultiTaskDataModule([board := Board()], {"encoder": encoder})
    data.setup()
    batch, *_ = next(iter(data.train_dataloader()))
    assert board.calls == ("prepare_data", "setup", "train_dataloader")
    assert {windows[0][1] for windows in batch["board"].windows} == set(data.tokenizer(["rose"])[0])


def test_checking_counts_what_training_uses(tmp_path, encoder):
    extra = pd.DataFrame({"post": ["\x00\x01", "look 👍", "look 👍🏽"], "label": "none"})
    pd.concat([FORUM, extra]).to_json(tmp_path / "posts.jsonl", orient="records", lines=True)
    datasets = {"forum": {"path": str(tmp_path / "posts.jsonl"), "text": "post", "problematic": ["hate"]}}
    config = write_config(tmp_path, encoder, datasets=datasets, training={"most_posts": 50})
    trained = mtlhate.train(config, "trainer.max_steps=1")["data"]["forum"]
    assert {"empty", "duplicate", "past training.most_posts"} == set(trained["dropped"])
    assert trained.items() <= mtlhate.check_datasets(config)["forum"].items()


def test_the_package_describes_itself(run, config):
    assert mtlhate.__version__ == cli("--version").ok().out.split()[1]
    assert {"MultiTaskModule", "Detector", "train", "__version__"} <= set(dir(mtlhate))
    assert repr(Detector.load(run)).startswith("Detector(heads=['forum', 'chat'], verdict='joint'")
    assert (
        str(MultiTaskDataModule.from_config(config)) == "MultiTaskDataModule(datasets=['forum', 'chat'], batch_size=32)"
    )


@pytest.mark.parametrize("name", mtlhate.__all__)
def test_each_public_name_has_its_arguments_and_an_example(name):
    public = getattr(mtlhate, name)
    assert doctest.DocTestParser().get_examples(public.__doc__)
    if inspect.isfunction(public):
        assert [name for name in inspect.signature(public).parameters if f"{name}:" not in public.__doc__] == []


def test_an_epoch_passes_over_a_repeated_dataset_that_many_times(tmp_path, encoder):
    data = MultiTaskDataModule.from_config(write_config(tmp_path, encoder), "datasets.chat.repeat=3")
    data.setup()
    for name, times in {"chat": 3, "forum": 1}.items():
        rows = np.concatenate([batch[name].rows for batch, _, _ in data.train_dataloader()])
        assert sorted(rows) == sorted([*data.datasets[name].rows(0)] * times)
