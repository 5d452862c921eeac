"""What spares the host time in a step changes nothing that is learned."""

import multiprocessing
import os
import subprocess
from contextlib import closing

import numpy as np
import pytest
import torch
from pytorch_lightning import Callback

import mtlhate
from mtlhate.data.augmentation import Augmenter
from mtlhate.training import objective
from mtlhate.training.callbacks import augment_ahead
from mtlhate.training.callbacks.augment_ahead import AugmentAhead
from mtlhate.workers import Workers
from tests.support import DATASETS, assert_same_run, first_batch, write_config


@pytest.mark.parametrize("seed", range(3))
def test_merged_heads_give_the_loss_and_gradients_of_separate_ones(tmp_path, encoder, monkeypatch, seed):
    kinds = DATASETS["chat"] | {"problematic": None, "labels": {"neutral": None}, "parent": "chat", "weight": 3}
    focal = DATASETS["forum"] | {"loss": "focal"}
    module, batch = first_batch(write_config(tmp_path, encoder, datasets=DATASETS | {"kinds": kinds, "focal": focal}))
    rng = np.random.default_rng(seed)
    emptied = list(batch)[seed]
    batch[emptied] = batch[emptied][:0]
    batch["chat"].targets.values[:1] = np.nan
    vectors = torch.tensor(rng.normal(0, 5, (sum(map(len, batch.values())), 32)), dtype=torch.float32).requires_grad_()

    def results():
        loss, by_task = module.objective(module.heads, vectors, batch)
        return loss, by_task, torch.autograd.grad(loss, [vectors, *module.heads.parameters()])

    assert list(module.objective._plain_layers(module.heads)) == ["forum", "chat", "kinds"]
    merged = results()
    monkeypatch.setattr(objective, "plain_layer", lambda *_: None)
    torch.testing.assert_close(merged, results())


def test_a_hook_on_a_head_is_called(tmp_path, encoder):
    module, batch = first_batch(write_config(tmp_path, encoder))
    calls = []
    module.heads[module.tasks[0].key][0].register_forward_hook(lambda *_: calls.append(1))
    module.objective(module.heads, torch.zeros(sum(map(len, batch.values())), 32), batch)
    assert calls


class KillWorkers(Callback):
    def on_train_batch_start(self, trainer, module, batch, index):
        if trainer.global_step == 1:
            for process in set(multiprocessing.active_children()) - self.earlier:
                process.terminate()

    def setup(self, *_, **__):
        self.earlier = set(multiprocessing.active_children())


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="workers are forked only on Linux")
def test_augmenting_ahead_gives_the_same_run_even_if_its_workers_die(tmp_path, encoder, monkeypatch):
    config = write_config(tmp_path, encoder, training={"disguise_rate": 0.3, "join_rate": 0.3})
    in_this_process, changed = [], Augmenter._changed
    monkeypatch.setattr(Augmenter, "_changed", lambda *given: in_this_process.append(1) or changed(*given))
    monkeypatch.setattr(augment_ahead, "STEPS", 3)
    mtlhate.train(config, f"output={tmp_path}/ahead", callbacks=[AugmentAhead(2)])
    assert not in_this_process
    mtlhate.train(config, f"output={tmp_path}/killed", callbacks=[AugmentAhead(1), KillWorkers()])
    assert in_this_process
    mtlhate.train(config)
    assert_same_run(tmp_path / "ahead", tmp_path / "run")
    assert_same_run(tmp_path / "killed", tmp_path / "run")


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="workers are forked only on Linux")
def test_a_worker_outlives_the_signals_that_make_a_run_save_itself():
    with closing(Workers(os.getpid, 1)) as workers:
        worker = workers.submit().result()
        for name in ("INT", "TERM", "USR1"):
            subprocess.run(["sh", "-c", f"kill -{name} {worker}"], check=True)
        assert workers.submit().result() == worker
