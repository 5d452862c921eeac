"""`predict` starts without Transformers where the encoder is a plain BERT or RoBERTa."""

import re
import shutil
import subprocess
import sys

import pytest

from mtlhate import Detector, MtlhateError
from mtlhate.model.bare import load_bare
from tests.model.support import load, random_windows, relative_error, separately
from tests.support import DEMO, make_encoder


@pytest.mark.parametrize("pooling", ["mean", "first"])
@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
def test_a_bare_encoder_gives_the_vectors_of_transformers(tmp_path, family, pooling):
    whole = load(make_encoder(tmp_path, family, layer_norm_eps=0.01), pooling=pooling)
    windows = random_windows(whole)
    assert relative_error(load_bare(tmp_path, pooling, whole.window)(windows), separately(whole, windows)) < 1e-5


@pytest.mark.parametrize(
    ("settings", "pooling"),
    [
        ({"family": "distilbert"}, "mean"),
        ({"hidden_act": "relu"}, "mean"),
        ({"is_decoder": True}, "mean"),
        ({}, "pooler"),
    ],
)
def test_any_other_encoder_is_left_to_transformers(tmp_path, settings, pooling):
    assert load_bare(make_encoder(tmp_path, **settings), pooling, 48) is None


@pytest.mark.parametrize("file", ["model.safetensors", "config.json"])
def test_a_damaged_encoder_is_a_clear_error(run, tmp_path, file):
    path = shutil.copytree(run / "model", tmp_path / "model") / "encoder" / file
    for damage in (lambda: path.write_bytes(path.read_bytes()[:100]), path.unlink):
        damage()
        with pytest.raises(MtlhateError, match=str(tmp_path)):
            Detector.load(tmp_path / "model", scoring_only=True)


def test_predict_imports_nothing_slow_but_torch_and_pandas(run, tmp_path):
    arguments = ["predict", run, DEMO / "chat.csv", "-o", tmp_path / "scored.csv", "--device", "cpu"]
    command = [sys.executable, "-X", "importtime", "-m", "mtlhate", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    slow = re.findall(r"\| +(torch|transformers|scipy|sklearn|sympy|datasets|torch\._dynamo)$", imports, re.MULTILINE)
    assert slow == ["torch"]
