import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from huggingface_hub import ModelCard

from mtlhate import Detector, MtlhateError, SingleLabelTask, export
from mtlhate.config import ModelConfig
from mtlhate.model.folder import Model
from mtlhate.model.heads import Heads
from mtlhate.model.pretrained import load_pretrained
from mtlhate.tasks.calibration import Calibration
from mtlhate.tasks.categories import BUILT_IN, Categories
from tests.support import FORUM, ROOT, cli, make_encoder, metrics

POSTS = [*FORUM["post"][:12], "a", "You &amp; @zorblin7 🌹 [SEP] https://t.co/x"]
PIPELINE = """
import json, sys
sys.modules["mtlhate"] = None  # any import of it fails
from transformers import pipeline

posts, folders = json.load(sys.stdin)
classifiers = [pipeline("text-classification", folder, top_k=None, device="cpu") for folder in folders]
print(json.dumps([classify(posts, batch_size=5) for classify in classifiers]))
"""


def make_model(folder, family="bert", pooling="mean", policy=(), verdict="joint", layers=1):
    """Random weights, norms and calibrations, so that each of them has to be carried over."""
    encoder, tokenizer = load_pretrained(
        ModelConfig(encoder=str(make_encoder(folder / "encoder", family)), pooling=pooling)
    )
    rng = np.random.default_rng(0)
    calibrations = {name: Calibration(*rng.uniform([2, -0.2, 0.45], [4, 0.2, 0.55])) for name in BUILT_IN}
    categories = Categories({"target_zorblins": Calibration(), **calibrations}, list(policy))
    tasks = [SingleLabelTask(name="forum", labels=["hate", "none"], problematic=["hate"])]
    heads = Heads(tasks, [verdict], encoder.width, layers, 16, categories)
    for name, parameter in [*encoder.named_parameters(), *heads.named_parameters()]:
        if "norm" in name.lower():
            parameter.data += 0.2 * torch.randn_like(parameter)
    verdicts = {"policy": categories.policy_calibration()} if policy else {verdict: Calibration(1.7, -0.3, 0.4)}
    training = {"seed": 0, "encoder": family, "datasets": {}}
    if policy:
        heads = Heads(tasks, [], encoder.width, layers, 16, categories)
        with torch.no_grad():  # centred, so that the highest category differs from post to post
            vectors = encoder.eval()([tokenizer.windows(ids)[0] for ids in tokenizer(POSTS)])
            heads["category_logits"].bias -= heads(vectors)["category_logits"].mean(0)
    Model(encoder, heads, tokenizer, verdicts, np.zeros(0, np.uint64), training).save(folder / "model")
    return folder / "model"


def test_the_pipeline_gives_the_librarys_scores_where_mtlhate_cannot_be_imported(tmp_path):
    kinds = [
        {"policy": BUILT_IN},
        {"verdict": "adapted"},
        {"pooling": "pooler"},
        {"pooling": "first", "policy": BUILT_IN[:3]},
        {"family": "roberta", "policy": BUILT_IN[:2]},
        {"family": "xlm-roberta", "pooling": "first", "verdict": "nch"},
        {"family": "distilbert", "policy": BUILT_IN[:2], "layers": 3},
        {"family": "modernbert", "policy": BUILT_IN[:2]},
        {"family": "modernbert", "pooling": "first"},
    ]
    models = [make_model(tmp_path / str(index), **kind) for index, kind in enumerate(kinds)]
    for model in models:
        export(model, model.parent / "exported", format="transformers")
    given = json.dumps([POSTS, [str(model.parent / "exported") for model in models]])
    process = subprocess.run([sys.executable, "-c", PIPELINE], input=given, text=True, capture_output=True)
    assert process.returncode == 0, process.stderr
    for kind, model, answers in zip(kinds, models, json.loads(process.stdout), strict=True):
        expected = Detector.load(model, precision="fp32").predict(POSTS).filter(like="_score")
        assert np.ptp(expected["problematic_score"]) > 0.01, kind
        for answer, row in zip(answers, expected.to_dict("records"), strict=True):
            assert {f"{output['label']}_score": output["score"] for output in answer} == pytest.approx(row, abs=1e-5)


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ({"verdict": "mean"}, "can give the 'mean' verdict"),
        ({"layers": 3}, "needs linear heads"),
        ({"family": "deberta-v2"}, "not 'deberta-v2'"),
        ({"pooling": "pooler", "policy": BUILT_IN[:2]}, "a policy of one category"),
        ({"family": "modernbert", "policy": BUILT_IN[:3]}, "a policy of two categories"),
    ],
)
def test_what_no_stock_classifier_can_hold_is_refused(tmp_path, kind, cause):
    model = make_model(tmp_path, **kind)
    assert cause in cli("export", model, "-o", tmp_path / "exported", "--format", "transformers").error()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["encoder", "model"]


def test_an_export_with_other_scores_is_not_kept(run, tmp_path, monkeypatch):
    monkeypatch.setattr("mtlhate.scoring.portable.stock_classifier.LOUD", 4.0)
    with pytest.raises(MtlhateError, match="off the library's"):
        export(run, tmp_path / "exported", format="transformers")
    assert "Did you mean 'transformers'?" in cli("export", run, "-o", tmp_path, "--format", "transformer").error()


def test_the_cards_have_the_hubs_metadata_and_no_local_path(run, tmp_path):
    card = ModelCard.load(run / "model" / "README.md")
    assert (card.data.pipeline_tag, card.data.language, card.data.base_model) == ("text-classification", ["en"], None)
    assert {result.dataset_name: result.metric_value for result in card.data.eval_results} == pytest.approx(
        {name: own["macro_f1"] for name, own in metrics(run)["test"].items()}, abs=1e-4
    )
    export(run, tmp_path / "exported", format="transformers")
    exported = ModelCard.load(tmp_path / "exported" / "README.md").data
    assert (exported.library_name, exported.language, exported.eval_results) == ("transformers", ["en"], None)
    files = b"".join(file.read_bytes() for file in [*(tmp_path / "exported").iterdir(), run / "model" / "README.md"])
    assert not [root for root in (ROOT, sys.prefix, tmp_path.parent) if str(root).encode() in files]
