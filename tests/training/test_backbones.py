"""Whole runs with the options for larger backbones."""

import pytest
import safetensors.torch
import torch

from tests.support import cli, weights, write_config


def changed_weights(run, encoder):
    before, after = safetensors.torch.load_file(encoder / "model.safetensors"), weights(run)
    return {name for name in before if not torch.equal(before[name], after[name])}


@pytest.mark.parametrize(("frozen", "trained"), [(1, {"encoder.layer.1"}), (2, set())])
def test_frozen_layers_stay_as_they_were(tmp_path, encoder, frozen, trained):
    cli("train", write_config(tmp_path, encoder, training={"freeze_layers": frozen}), "trainer.max_steps=3").ok()
    assert {name[: len("encoder.layer.1")] for name in changed_weights(tmp_path / "run", encoder)} == trained
