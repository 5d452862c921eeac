"""The CUDA branches: on the real GPU where there is one, as in `make gpu-check`, and on a pretend GPU elsewhere."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from pytorch_lightning import Callback, Trainer

from mtlhate import Detector, MultiTaskDataModule, MultiTaskModule
from mtlhate.model.fast.acceleration import accelerate, agrees, compiled, fast_paths, gradient_holders
from mtlhate.model.fast.attention import BucketAttention, FlashAttention, TiledAttention, has_triton
from mtlhate.model.fast.frozen import FrozenEncoder, precisions
from mtlhate.model.fast.graphs import Graphed
from mtlhate.model.fast.hardware import seed_device
from mtlhate.model.fast.packing import Pack
from mtlhate.training.callbacks.acceleration import Accelerate
from tests.model.support import load, prepared, random_windows, relative_error, separately, trainable
from tests.pretend_gpu import HAS_REAL_GPU, any_gpu, any_gpu_in_this_process, pretend_gpu
from tests.support import FAMILIES, FAULTY, FORUM, Process, cli, make_encoder, metrics, weights, write_config

ON_GPU = {"accelerator": "gpu", "devices": 1, "precision": "bf16-mixed"}
needs_real_gpu = pytest.mark.skipif(not HAS_REAL_GPU, reason="needs a real GPU")
in_bf16 = partial(torch.autocast, "cuda", torch.bfloat16, cache_enabled=False)


@pytest.fixture
def gpu():
    with any_gpu():
        yield


def on_gpu(folder, **settings):
    encoder = load(folder, **{"dropout": 0.0} | settings).cuda().train()
    encoder.check()
    return encoder


def loss_of(encode, windows):
    with in_bf16():
        return encode(windows)[:, ::2].square().mean()


def take_gradient(encoder):
    gradient = torch.cat([weight.grad.flatten() for weight in trainable(encoder)])
    encoder.zero_grad()
    return gradient


@pytest.mark.parametrize("family", FAMILIES)
def test_training_and_scoring_equal_separate_encoding(gpu, tmp_path, family):
    encoder = on_gpu(make_encoder(tmp_path, family))
    windows = random_windows(encoder)
    if family != "deberta-v2":
        assert encoder.gpu_attention is (TiledAttention if has_triton() else FlashAttention)
        assert agrees(encoder, encoder, windows)
    expected = separately(encoder, windows)
    assert relative_error(FrozenEncoder(encoder, "fp32")(windows), expected) < 1e-4
    assert relative_error(FrozenEncoder(encoder, "bf16")(windows), expected) < 0.02
    assert relative_error(FrozenEncoder(encoder, "fp16")(windows), expected) < 0.005


@needs_real_gpu
@pytest.mark.parametrize(("size", "dtype"), [(32, torch.bfloat16), (64, torch.bfloat16), (64, torch.float16)])
def test_tiled_attention_equals_plain_attention(size, dtype):
    device = torch.device("cuda")
    for seed in range(5):
        lengths = np.random.default_rng(seed).permutation([1, 1, 2, 63, 64, 65, 512, *range(3 + seed, 90, 7)])
        qkv = torch.randn(lengths.sum(), 3, 3, size, device=device, requires_grad=True)
        tiled = TiledAttention(Pack.of([], lengths, device), 512)(qkv.to(dtype), 0.0, None).float()
        plain = BucketAttention(lengths, device)(qkv, 0.0, None)
        upstream = torch.randn_like(plain)
        torch.testing.assert_close(tiled, plain, atol=0.04, rtol=0.02)
        gradients = [torch.autograd.grad(mixed, qkv, upstream) for mixed in (tiled, plain)]
        torch.testing.assert_close(*gradients, atol=0.08, rtol=0.02)


@pytest.mark.parametrize(("pooling", "dropout"), [("mean", 0.0), ("first", 0.1)])
def test_graphs_equal_the_plain_pass_on_windows_and_weights_that_they_were_not_captured_with(
    gpu, encoder, pooling, dropout
):
    encoder = on_gpu(encoder, pooling=pooling, dropout=dropout)
    graphed = Graphed(encoder, most_tokens=4096)
    for seed, count in enumerate([14, 26, 14]):
        assert agrees(graphed, encoder, random_windows(encoder, seed, count))
        for weight in trainable(encoder):
            weight.detach().mul_(1.1)
    assert len(graphed.graphs) == 2


@needs_real_gpu
@pytest.mark.parametrize(("family", "dropout"), [("bert", 0.1), ("modernbert", 0.0)])
def test_compiled_layers_equal_the_plain_pass_with_and_without_graphs(tmp_path, family, dropout):
    encoder = on_gpu(make_encoder(tmp_path, family), dropout=dropout)
    fast = compiled(encoder)
    graphed = Graphed(fast, most_tokens=4096)
    for count in (14, 40):
        assert agrees(fast, encoder, random_windows(encoder, count=count))
        assert agrees(graphed, encoder, random_windows(encoder, count=count))
    assert len(graphed.graphs) == 2


@pytest.mark.parametrize("backward", ["after each pass", "once"])
def test_the_gradients_of_graphed_passes_add_up(gpu, encoder, backward):
    encoder = on_gpu(encoder)
    steps = [random_windows(encoder, seed) for seed in range(3)]
    sum(loss_of(encoder, windows) for windows in steps).backward()
    expected = take_gradient(encoder)

    graphed = Graphed(encoder, most_tokens=4096)
    losses = (loss_of(graphed, windows) for windows in steps)
    for loss in [sum(losses)] if backward == "once" else losses:
        loss.backward()
    assert graphed.graphs
    assert relative_error(take_gradient(encoder), expected) < 0.02


def test_the_gradients_that_a_graph_wrote_are_clipped_as_one_tensor(gpu, encoder):
    encoder, head = on_gpu(encoder), torch.nn.Linear(2, 2).cuda()
    graphed, parameters = Graphed(encoder, most_tokens=4096), [*trainable(encoder), head.weight]
    for encode, tensors in [(graphed, 2), (encoder, len(parameters))]:
        encoder.zero_grad()
        loss_of(encode, random_windows(encoder)).backward()
        head.weight.grad = torch.full_like(head.weight, 0.1)
        before = torch.cat([weight.grad.flatten() for weight in parameters])
        holders = gradient_holders(graphed.__call__, parameters)
        torch.nn.utils.clip_grad_norm_(holders, 0.01, foreach=True)
        after = torch.cat([weight.grad.flatten() for weight in parameters])
        assert len(holders) == tensors
        assert relative_error(after, before * 0.01 / before.norm()) < 1e-4


def test_graphs_draw_new_dropout_from_the_seed(gpu, encoder):
    encoder = on_gpu(encoder, dropout=0.1)
    graphed, windows, losses = Graphed(encoder, most_tokens=4096), random_windows(encoder), []
    loss_of(graphed, windows)
    for seed in (0, 1, 0):
        seed_device(encoder.device, seed)
        with in_bf16():
            losses.append(graphed(windows).detach())
    assert relative_error(losses[0], losses[2]) < 1e-5 < 0.01 < relative_error(losses[0], losses[1])


def test_graphs_step_aside_for_a_weight_that_is_frozen_later(gpu, encoder):
    encoder = on_gpu(encoder)
    graphed, windows = Graphed(encoder, most_tokens=4096), random_windows(encoder)
    loss_of(graphed, windows).backward()
    encoder.zero_grad()
    frozen = trainable(encoder)[-1].requires_grad_(False)
    loss_of(graphed, windows).backward()
    assert frozen.grad is None


def test_graphs_step_aside_for_a_layer_that_is_hooked_later(gpu, encoder):
    encoder = on_gpu(encoder)
    graphed, windows = Graphed(encoder, most_tokens=4096), random_windows(encoder)
    loss_of(graphed, windows).backward()
    encoder.model.encoder.layer[1].output.register_forward_hook(lambda module, inputs, output: output * 0 + 3)
    assert graphed.graphs
    assert loss_of(graphed, windows).item() == pytest.approx(9)


@pytest.mark.parametrize("checkpointing", [False, pytest.param(True, marks=needs_real_gpu)])
def test_lora_adapters_train_and_score_on_the_fast_paths(gpu, encoder, checkpointing):
    """The pretend GPU has no autocast inside a backward pass, where checkpointing needs it."""
    pytest.importorskip("peft")  # `make gpu-check` may run on the packages that a machine has
    encoder = prepared(encoder, lora={"rank": 4}, freeze_layers=1, gradient_checkpointing=checkpointing).cuda()
    encoder.check()
    windows = random_windows(encoder)
    loss_of(partial(separately, encoder), windows).backward()
    expected = take_gradient(encoder)

    encode = accelerate(encoder, windows, math.inf, most_tokens=4096)
    assert encode != encoder.forward
    assert isinstance(encode.__self__, Graphed) != checkpointing
    loss_of(encode, windows).backward()
    assert relative_error(take_gradient(encoder), expected) < 0.1
    assert relative_error(FrozenEncoder(encoder, "bf16")(windows), separately(encoder, windows)) < 0.02


def test_a_second_backward_pass_through_a_graph_is_refused(gpu, encoder):
    encoder = on_gpu(encoder)
    loss = loss_of(Graphed(encoder, most_tokens=4096), random_windows(encoder))
    loss.backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="accelerate=never"):
        loss.backward()


def test_running_out_of_memory_in_a_capture_frees_every_graph(gpu, encoder, monkeypatch):
    def out_of_memory():
        raise torch.OutOfMemoryError("CUDA out of memory")

    encoder = on_gpu(encoder)
    graphed = Graphed(encoder, most_tokens=4096)
    loss_of(graphed, random_windows(encoder)).backward()
    monkeypatch.setattr(torch.cuda, "CUDAGraph", out_of_memory)
    assert agrees(graphed, encoder, random_windows(encoder, count=30))
    assert not graphed.graphs


def test_graphs_make_way_for_a_larger_pass_that_runs_out_of_memory(gpu, encoder, monkeypatch):
    encoder = on_gpu(encoder)
    graphed, forward = Graphed(encoder, most_tokens=512), encoder.forward

    def short_of_memory(windows):
        if graphed.graphs:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(windows)

    loss_of(graphed, random_windows(encoder, count=5)).backward()
    assert fast_paths(encoder, graphed) == ["CUDA graphs"]
    monkeypatch.setattr(encoder, "forward", short_of_memory)
    assert loss_of(graphed, random_windows(encoder, count=40)).isfinite()
    assert fast_paths(encoder, graphed) == []


def test_a_window_that_overflows_in_fp16_is_encoded_in_fp32(gpu, encoder):
    encoder = on_gpu(encoder)
    windows = random_windows(encoder)
    encoder.model.encoder.layer[0].output.dense.bias.detach()[0] = 1e5
    assert relative_error(FrozenEncoder(encoder, "fp16")(windows), separately(encoder, windows)) < 1e-4


@pytest.mark.parametrize(
    ("job", "graphs"),
    [({}, True), ({"steps": 100}, False), ({"ranks": 2}, False), ({"most_tokens": 400}, False)],
)
def test_graphs_are_for_a_long_job_on_one_rank_whose_steps_fit_in_a_pass(gpu, encoder, job, graphs):
    encoder = on_gpu(encoder)
    encode = accelerate(encoder, random_windows(encoder), **{"steps": 1000, "most_tokens": 4096} | job)
    assert isinstance(encode.__self__, Graphed) == graphs


@pytest.mark.skipif(HAS_REAL_GPU, reason="pretends to be a T4")
def test_a_gpu_without_bf16_takes_the_plain_paths(encoder):
    with pretend_gpu(capability=(7, 5)):
        encoder = on_gpu(encoder)
        windows = random_windows(encoder)
        assert precisions(encoder) == ["fp16", "fp32"]
        assert accelerate(encoder, windows, math.inf, most_tokens=4096) == encoder.forward
        assert relative_error(FrozenEncoder(encoder, "fp32")(windows), separately(encoder, windows)) < 1e-4


@pytest.mark.parametrize("as_on_a_t4", [False, True])
def test_a_run_in_fp16_with_dropout_learns(gpu, tmp_path, encoder, monkeypatch, as_on_a_t4):
    """The pretend GPU is too slow for a run that learns."""
    if as_on_a_t4:
        monkeypatch.setattr("mtlhate.model.encoder.has_bf16", lambda _: False)  # so, without a fused attention
    trainer = ON_GPU | {"precision": "16-mixed"} | ({"max_epochs": 20} if HAS_REAL_GPU else {"max_steps": 1})
    config = write_config(tmp_path, encoder, trainer=trainer, model={"dropout": 0.1}, training={"learning_rate": 3e-3})
    assert ("attention" in cli("train", config).ok().err) != as_on_a_t4
    half, exact = (Detector.load(tmp_path / "run", precision=name).predict(FORUM["post"]) for name in ("fp16", "fp32"))
    np.testing.assert_allclose(half["problematic_score"], exact["problematic_score"], atol=0.03)
    if HAS_REAL_GPU:
        assert (half["problematic"] == (FORUM["label"] == "hate")).mean() > 0.85


def test_graphs_train_as_the_plain_pass_does_under_a_trainer_that_accumulates(gpu, tmp_path, encoder, monkeypatch):
    monkeypatch.setattr("mtlhate.model.fast.acceleration.GRAPH_STEPS", 1)
    config, gradients = write_config(tmp_path, encoder, model={"dropout": 0.0}), []

    class Record(Callback):
        def on_before_optimizer_step(self, trainer, module, optimizer):
            gradients.append(torch.cat([weight.grad.flatten() for weight in trainable(module.encoder)]).cpu())

    for callbacks in ([Record()], [Record(), Accelerate()]):
        data = MultiTaskDataModule.from_config(config)
        module = MultiTaskModule.from_config(config, data)
        quiet = {"logger": False, "enable_checkpointing": False, "limit_val_batches": 0}
        Trainer(**ON_GPU, **quiet, max_steps=2, accumulate_grad_batches=2, callbacks=callbacks).fit(module, data)
    assert module.encode.__self__.graphs
    assert relative_error(torch.cat(gradients[2:]), torch.cat(gradients[:2])) < 0.1


def test_a_graphed_run_resumes_and_its_model_scores_on_a_cpu(gpu, tmp_path, encoder, monkeypatch):
    """The pretend GPU is too slow for a run that learns."""
    epochs = 30 if HAS_REAL_GPU else 1
    config = write_config(tmp_path, encoder, datasets=FAULTY, trainer=ON_GPU | {"max_epochs": epochs})
    monkeypatch.setattr("mtlhate.model.fast.acceleration.GRAPH_STEPS", 1)
    assert " attention, CUDA graphs." in cli("train", config, f"output={tmp_path}/whole").ok().err
    assert metrics(tmp_path / "whole")["hardware"]["fast_paths"][-1] == "CUDA graphs"
    stopped = Process(tmp_path, "train", config, env={"FAULT": "SIGTERM:5"}, before=any_gpu_in_this_process).wait()
    assert stopped.status == 143, stopped.err
    cli("train", config).ok()
    torch.testing.assert_close(weights(tmp_path / "run"), weights(tmp_path / "whole"), atol=0.02, rtol=0)
    cpu, cuda = (Detector.load(tmp_path / "run", device=device).predict(FORUM["post"]) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(cpu["problematic_score"], cuda["problematic_score"], atol=1e-3)
    if HAS_REAL_GPU:
        assert (cpu["problematic"] == (FORUM["label"] == "hate")).mean() > 0.9
