"""Whole runs with the options for larger backbones."""

import sys

import numpy as np
import peft
import pytest
import pytorch_lightning as pl
import safetensors.torch
import torch

import mtlhate
from mtlhate import Detector, MultiTaskDataModule, MultiTaskModule
from tests.support import FORUM, assert_same_run, cli, make_decoder, metrics, on_ranks, weights, write_config

POSTS = ["", *FORUM["post"][:5]]
BARE = {"accelerator": "cpu", "logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
OPTIONS = {"model": {"lora": {"rank": 4}}, "training": {"freeze_layers": 1, "gradient_checkpointing": True}}


def changed_weights(run, backbone):
    pretrained, after = safetensors.torch.load_file(backbone / "model.safetensors"), weights(run)
    before = {name.removeprefix("model."): value for name, value in pretrained.items()}
    return {name for name in after if name in before and not torch.equal(before[name], after[name])}


def built(config):
    data = MultiTaskDataModule.from_config(config)
    return MultiTaskModule.from_config(config, data), data


def assert_saved_as_it_is(module, folder):
    expected = module.eval()(POSTS)["forum"].softmax(-1).detach()
    detector = Detector.load(folder, precision="fp32")
    logits = detector.logits([module.tokenizer.windows(ids)[0] for ids in module.tokenizer(POSTS)])
    torch.testing.assert_close(logits[module.tasks[0].key].softmax(-1), expected, atol=1e-5, rtol=0)


@pytest.fixture(scope="module", params=["encoder", "decoder"])
def backbone(request, tmp_path_factory, encoder):
    return encoder if request.param == "encoder" else make_decoder(tmp_path_factory.mktemp("decoder"))


@pytest.fixture(scope="module")
def config(tmp_path_factory, backbone):
    """The config of a finished run with every option."""
    config = write_config(tmp_path_factory.mktemp("options"), backbone, **OPTIONS)
    cli("train", config).ok()
    return config


@pytest.mark.parametrize(("frozen", "trained"), [(1, {"encoder.layer.1"}), (2, set())])
def test_frozen_layers_stay_as_they_were(tmp_path, encoder, frozen, trained):
    cli("train", write_config(tmp_path, encoder, training={"freeze_layers": frozen}), "trainer.max_steps=3").ok()
    assert {name[: len("encoder.layer.1")] for name in changed_weights(tmp_path / "run", encoder)} == trained


def test_adapters_are_saved_merged_and_score_without_peft(config, backbone, monkeypatch):
    run = config.parent / "run"
    matrices = {name for name, value in weights(run).items() if ".1." in name and value.ndim == 2}
    assert changed_weights(run, backbone) == matrices
    assert metrics(run)["best"]["macro_f1"] == pytest.approx(metrics(run)["best"]["score"])
    monkeypatch.setitem(sys.modules, "peft", None)
    assert np.isfinite(Detector.load(run).predict(POSTS)["problematic_score"]).all()


def test_a_checkpoint_loads_with_its_adapters(config, tmp_path):
    module = MultiTaskModule.load_from_checkpoint(config.parent / "run" / "last.ckpt")
    assert all(weight.any() for name, weight in module.named_parameters() if "lora_B" in name)
    module.save_detector(tmp_path / "model", MultiTaskDataModule.from_config(config))
    assert module.encoder.has_adapters
    assert_saved_as_it_is(module, tmp_path / "model")


def test_a_run_that_resumes_on_two_ranks_ends_the_same(config, tmp_path):
    class Crash(pl.Callback):
        def on_train_batch_start(self, trainer, *arguments):
            if trainer.global_step == 3:
                raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        mtlhate.train(config, f"output={tmp_path}", "training.checkpoint_minutes=0", callbacks=[Crash()])
    first, second = on_ranks(2, config, f"output={tmp_path}")
    assert "Resuming" in first.ok().err
    second.ok()
    assert_same_run(tmp_path, config.parent / "run", 1e-4)


def test_a_merged_model_is_continued_with_new_adapters(config, tmp_path):
    run = config.parent / "run"
    mtlhate.train(config, f"output={tmp_path}", f"model.init={run}", "trainer.max_steps=2")
    before, after = weights(run), weights(tmp_path)
    distances = [(after[name] - before[name]).abs().max() for name in before if ".1." in name]
    assert 0 < max(distances) < 0.02


def test_a_merged_model_is_exported(config, tmp_path):
    cli("export", config.parent / "run", "-o", tmp_path / "exported").ok()  # it compares the graph's scores with ours
    assert (tmp_path / "exported" / "model.onnx").exists()


@pytest.mark.parametrize("way", ["in place", "as a wrapper"])
def test_adapters_that_a_user_adds_train_and_are_saved(tmp_path, encoder, way):
    module, data = built(write_config(tmp_path, encoder))
    lora = peft.LoraConfig(r=2, use_dora=way == "in place", target_modules=["query", "value"])
    if way == "in place":
        module.encoder.model.add_adapter(lora)
    else:
        module.encoder.model = peft.get_peft_model(module.encoder.model, lora)
    pl.Trainer(**BARE, max_steps=3).fit(module, data)
    module.save_detector(tmp_path / "model", data)
    assert len(changed_weights(tmp_path, encoder)) == 4
    assert_saved_as_it_is(module, tmp_path / "model")
