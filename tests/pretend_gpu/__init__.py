"""A pretend GPU, which runs the CUDA branches on a machine that has no GPU.

It catches a host tensor among the GPU's, a wait for the GPU inside a graph, and a graph that replays stale inputs.
It shows nothing about Triton, the compiler, streams, NCCL, memory or speed, so it is no substitute for a real GPU.
"""

from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest import mock

import torch
import torch._dynamo  # on import it indexes the functions of torch.cuda, which must then be the real ones

from tests.pretend_gpu.flash import flash_on_cpu
from tests.pretend_gpu.tensors import CUDA, STAND_IN, Functions, Graph, Operators, capture

HAS_REAL_GPU = torch.cuda.device_count() > 0
_for_this_process = ExitStack()


@contextmanager
def pretend_gpu(capability=(9, 0), count=1, built_for=("sm_70", "sm_90")):
    """Inside, torch reports `count` CUDA devices with this compute capability. Every tensor lies on the first."""
    with (
        mock.patch.multiple(torch.cuda, **cuda_functions(capability, count, built_for)),
        mock.patch.object(torch.Tensor, "pin_memory", lambda tensor: tensor),
        mock.patch.object(torch.Tensor, "cuda", lambda tensor, *_: tensor.to(CUDA)),
        mock.patch("torch.utils._foreach_utils._get_foreach_kernels_supported_devices", lambda: [STAND_IN.type]),
        mock.patch("torch.accelerator.current_accelerator", nothing),  # optimisers would ask the driver for its stream
        mock.patch("torch.compile", lambda function, **_: function),
        mock.patch("mtlhate.model.fast.attention.find_spec", nothing),  # Triton needs a real device
        literals_built_on_the_host(),
        flash_on_cpu(),
        Functions(),
        Operators(),
    ):
        yield


def any_gpu():
    """Return a context with the real GPU where there is one, and with the pretend GPU elsewhere."""
    return nullcontext() if HAS_REAL_GPU else pretend_gpu()


def any_gpu_in_this_process():
    """Enter `any_gpu` for good, as the first thing that a child process does."""
    _for_this_process.enter_context(any_gpu())


def cuda_functions(capability, count, built_for):
    card = SimpleNamespace(name="a pretend GPU", total_memory=80 << 30, major=capability[0], minor=capability[1])
    without_effect = ["set_device", "synchronize", "empty_cache", "graph_pool_handle", "manual_seed"]
    return dict.fromkeys([*without_effect, "manual_seed_all", "set_rng_state", "set_rng_state_all"], nothing) | {
        "is_available": lambda: True,
        "device_count": lambda: count,
        "current_device": lambda: 0,
        "is_bf16_supported": lambda *_, **__: True,
        "get_device_capability": lambda *_: capability,
        "get_device_properties": lambda *_: card,
        "get_arch_list": lambda: built_for,
        "get_device_name": lambda *_: card.name,
        "get_rng_state": lambda *_: torch.get_rng_state(),
        "get_rng_state_all": list,
        "Stream": type("Stream", (), {"__init__": nothing}),
        "stream": lambda _: nullcontext(),
        "CUDAGraph": Graph,
        "graph": capture,
        "is_current_stream_capturing": lambda: Graph.capturing is not None,
    }


def nothing(*_, **__):
    return None


@contextmanager
def literals_built_on_the_host():
    """Makes `torch.tensor(..., device="cuda")` a copy, which the pretend GPU can see."""
    torch._C._set_only_lift_cpu_tensors(True)
    try:
        yield
    finally:
        torch._C._set_only_lift_cpu_tensors(False)
