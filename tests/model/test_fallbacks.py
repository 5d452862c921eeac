"""A newer torch may drop or change any private operator. Each is broken here in turn, and the results must hold."""

import re
from contextlib import contextmanager
from unittest import mock

import pytest
import torch

from mtlhate.model.fast import products
from mtlhate.model.fast.frozen import FrozenEncoder, measure_ranges, precisions
from mtlhate.model.fast.hardware import has_bf16, has_int8, has_onednn
from tests.model.support import load, random_windows, relative_error, separately
from tests.pretend_gpu import any_gpu
from tests.support import ROOT

CPU = torch.device("cpu")
FLOAT = ["torch.ops.mkldnn._reorder_linear_weight", "torch.ops.mkldnn._linear_pointwise"]
INT8 = ["torch.ops.onednn.qlinear_prepack", "torch.ops.onednn.qlinear_pointwise", "torch.ops.aten.gelu_"]
COMPILER = "torch._dynamo.config.patch"  # a setting for which torch has no public name
GPU = ["torch.ops.aten._flash_attention_forward", "torch._addmm_activation"]


def removed(_operator):
    return mock.Mock(side_effect=AttributeError("'_OpNamespace' object has no such attribute"))


def wrong(operator):
    """The first input's rows go in backwards."""
    return mock.Mock(side_effect=lambda first, *rest, **options: operator(first.flip(0), *rest, **options))


@contextmanager
def broken(name, fault):
    """Trials are remembered for the whole process, so they are forgotten before and after."""
    owner, attribute = name.rsplit(".", 1)
    operator = getattr(eval(owner), attribute)
    replacement = fault(operator)
    # Torch's dispatcher looks an overload up by name once, and keeps a bare pointer to it. A mock's would dangle.
    for overload in getattr(operator, "overloads", list)():
        setattr(replacement, overload, getattr(operator, overload))
    with mock.patch.object(eval(owner), attribute, replacement):
        forget_trials()
        try:
            yield replacement
        finally:
            forget_trials()


def forget_trials():
    products.int8_works.cache_clear()
    products._best_float_product.cache_clear()


def assert_every_precision_is_right(encoder):
    windows = random_windows(encoder)
    expected, ranges = separately(encoder, windows), measure_ranges(encoder, windows)
    for precision in precisions(encoder):
        error = relative_error(FrozenEncoder(encoder, precision, ranges)(windows), expected)
        assert error < (1e-5 if precision == "fp32" else 0.03), precision


def test_these_are_all_the_private_parts_of_torch_that_the_package_uses():
    source = "".join(file.read_text() for file in (ROOT / "mtlhate").rglob("*.py"))
    assert set(re.findall(r"\btorch\.(?:ops\.|(?:\w+\.)*_(?!_))[\w.]+", source)) == {*FLOAT, *INT8, *GPU, COMPILER}


@pytest.mark.parametrize("fault", [removed, wrong])
@pytest.mark.parametrize("name", FLOAT + INT8)
def test_scoring_on_a_cpu_survives_a_broken_operator(encoder, name, fault):
    if not (has_int8(CPU) if name in INT8 else has_onednn(CPU)):
        pytest.skip("this CPU does not use the operator")
    encoder = load(encoder)
    assert ("int8" in precisions(encoder)) == has_int8(CPU)
    with broken(name, fault) as replacement:
        assert_every_precision_is_right(encoder)
        assert replacement.called
        assert name in FLOAT or "int8" not in precisions(encoder)


@pytest.mark.parametrize("fault", [removed, wrong])
@pytest.mark.parametrize("name", GPU)
def test_scoring_on_a_gpu_survives_a_broken_operator(encoder, name, fault):
    with any_gpu(), broken(name, fault) as replacement:
        encoder = load(encoder).cuda()
        encoder.check()
        assert_every_precision_is_right(encoder)
        assert replacement.called


@pytest.mark.parametrize("lacking", ["AVX-512", "oneDNN"])
def test_bf16_can_be_asked_of_a_cpu_that_lacks_it(encoder, lacking):
    """Validation under `trainer.precision=bf16-mixed` does so."""
    no_avx512 = mock.patch("torch.backends.cpu.get_cpu_capability", lambda: "AVX2")
    no_onednn = mock.patch("torch.backends.mkldnn.is_available", lambda: False)
    encoder = load(encoder)
    windows = random_windows(encoder)
    with no_avx512 if lacking == "AVX-512" else no_onednn, broken(FLOAT[0], removed) as reorder:
        assert not has_bf16(CPU)
        assert "bf16" not in precisions(encoder)
        assert relative_error(FrozenEncoder(encoder, "bf16")(windows), separately(encoder, windows)) < 0.03
        assert not reorder.called


@pytest.mark.parametrize("width", [64, 385])
def test_int8_sums_do_not_overflow_on_the_largest_inputs_and_weights(width):
    """`make test-avx2` runs this on the instructions that add neighbouring products in 16 bits."""
    if not has_int8(CPU):
        pytest.skip("this CPU has no int8")
    weight = torch.rand(32, width, generator=torch.Generator().manual_seed(0)) / 10 + 0.9
    weight[0], weight[1::2] = 1.0, -weight[1::2]
    inputs = torch.ones(24, width)
    product = products.Int8Product(weight, None, False, torch.ones(width), torch.float32)
    assert relative_error(product(inputs), inputs @ weight.T) < 0.01


def test_a_cpu_other_than_x86_scores_with_torchs_public_operators(encoder):
    encoder = load(encoder)
    with mock.patch("platform.machine", lambda: "aarch64"), broken(FLOAT[0], removed) as reorder:
        assert precisions(encoder) == ["fp32"]
        assert_every_precision_is_right(encoder)
        assert not reorder.called
