"""GPUs other than the usual one: too old for bf16 or for this torch, without a driver that fits, or Apple's."""

import os
from contextlib import contextmanager

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from pytorch_lightning import Callback

import mtlhate
from mtlhate import Detector, MtlhateError
from mtlhate.model.fast import devices
from mtlhate.model.folder import Model
from mtlhate.research.zeroshot.classifier import ZeroShot
from mtlhate.research.zeroshot.questions import LEVELS
from tests.pretend_gpu import HAS_REAL_GPU, pretend_gpu
from tests.support import FORUM, cli, write_config

pytestmark = pytest.mark.skipif(HAS_REAL_GPU, reason="pretends to have other GPUs")
T4, V100 = (7, 5), (7, 0)
POSTS = FORUM["post"][:6].tolist()


@pytest.fixture
def idle_gpu(tmp_path, monkeypatch):
    """`nvidia-smi` lists a GPU that torch does not see."""
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'NVIDIA A10, 535.104.05'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    devices.installed_gpu.cache_clear()
    yield
    devices.installed_gpu.cache_clear()


def predict(run, folder, *options):
    FORUM[:3].to_csv(folder / "posts.csv")
    return cli("predict", run, folder / "posts.csv", "-o", folder / "out.csv", "--text-column", "post", *options)


@pytest.mark.parametrize(("cuda", "remedy"), [(None, "Install a CUDA build"), ("13.0", "driver 535.104.05. Update")])
def test_a_gpu_that_torch_does_not_see_is_a_warning_or_if_asked_for_an_error(
    idle_gpu, monkeypatch, tmp_path, run, encoder, cuda, remedy
):
    monkeypatch.setattr(torch.version, "cuda", cuda)
    warning = predict(run, tmp_path).ok().err
    assert "WARNING: This runs on the CPU" in warning
    assert remedy in warning
    assert remedy in predict(run, tmp_path, "--device", "cuda").error()
    config = write_config(tmp_path, encoder, trainer={"max_steps": 1})
    assert remedy in cli("train", config, "trainer.accelerator=gpu").error()
    assert remedy in cli("train", config, "trainer.accelerator=auto").ok().err


def test_a_gpu_that_the_user_has_set_aside_gets_no_warning(idle_gpu, monkeypatch, tmp_path, run):
    assert "WARNING" not in predict(run, tmp_path, "--device", "cpu").ok().err
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "WARNING" not in predict(run, tmp_path).ok().err


def test_a_gpu_that_is_too_old_for_this_torch_is_not_used(run, tmp_path):
    with pretend_gpu(V100, built_for=["sm_75", "sm_90a", "sm_120"]):
        assert devices.pick_device().type == "cpu"
        assert "CUDA 12.6" in predict(run, tmp_path, "--device", "cuda").error()


def test_predict_takes_every_gpu_names_them_and_refuses_one_that_is_not_there(run, tmp_path):
    with pretend_gpu(count=2):
        assert "on cuda:0, cuda:1;" in predict(run, tmp_path).ok().err
        assert "no device 'cuda:2' here" in predict(run, tmp_path, "--device", "cuda:0,cuda:2").error()


def test_mps_is_refused(run, tmp_path, encoder):
    assert "Apple's MPS" in predict(run, tmp_path, "--device", "mps").error()
    assert "Apple's MPS" in cli("train", write_config(tmp_path, encoder), "trainer.accelerator=mps").error()


def test_a_small_job_on_four_t4s_trains_on_one_in_fp16(tmp_path, encoder):
    class Watch(Callback):
        def on_train_end(self, trainer, module):
            self.groups, self.state = trainer.optimizers[0].param_groups, trainer.optimizers[0].state

    config = mtlhate.config.load_config(write_config(tmp_path, encoder), [])
    config.trainer = {"max_steps": 8}
    with pretend_gpu(T4, count=4):
        hardware = mtlhate.train(config, callbacks=[watch := Watch()])["hardware"]
    assert (hardware["device"], hardware["precision"], hardware["ranks"]) == ("a pretend GPU", "16-mixed", 1)
    assert watch.state, "the loss scale has fallen far enough for a step"
    assert all(group["foreach"] for group in watch.groups)
    assert Model.load(tmp_path / "run").precisions["joint"]["fp16"]["mean_score_difference"] < 0.01


@pytest.mark.parametrize(
    ("passed", "chosen"),
    [({"bf16": True}, "fp16"), ({"int8": True}, "fp16"), ({"bf16": True, "fp16": False}, "fp32"), ({}, "fp32")],
)
def test_a_t4_scores_in_fp16_if_that_or_a_coarser_format_has_passed(run, passed, chosen):
    exact = Detector.load(run, precision="fp32").predict(POSTS)["problematic_score"]
    model = Model.load(run)
    model.precisions = {"joint": {name: {"passed": outcome, "margin": 0.01} for name, outcome in passed.items()}}
    with pretend_gpu(T4):
        model.heads.cuda()
        model.encoder.cuda().check()
        detector = Detector(model)
        assert detector.precision == chosen
        np.testing.assert_allclose(detector.predict(POSTS)["problematic_score"], exact, atol=0.01)


@contextmanager
def cudnn_states(monkeypatch):
    """Notes at each call of attention whether cuDNN may serve it."""
    states, attend = [], F.scaled_dot_product_attention

    def watched(*arguments, **options):
        states.append(torch.backends.cuda.cudnn_sdp_enabled())
        return attend(*arguments, **options)

    monkeypatch.setattr(F, "scaled_dot_product_attention", watched)
    yield states


def test_zero_shot_on_a_t4_runs_in_fp16_without_cudnn_and_reports_an_overflow(encoder, monkeypatch):
    exact = ZeroShot(str(encoder), LEVELS["a"]).predict(POSTS).filter(like="cosine")
    with pretend_gpu(T4), cudnn_states(monkeypatch) as states:
        classifier = ZeroShot(str(encoder), LEVELS["a"])
        assert classifier.method.model.dtype == torch.float16
        np.testing.assert_allclose(classifier.predict(POSTS).filter(like="cosine"), exact, atol=0.01)
        with torch.inference_mode():
            classifier.method.model.encoder.layer[0].output.dense.bias.fill_(6e4).mul_(2)
        with pytest.raises(MtlhateError, match="--precision fp32"):
            classifier.predict(POSTS)
    assert set(states) == {False}
    assert torch.backends.cuda.cudnn_sdp_enabled()
