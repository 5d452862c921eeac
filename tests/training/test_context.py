"""A reply here is hateful only if its parent is, so nothing but the context can tell."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import torch

import mtlhate
from mtlhate import Detector, MtlhateError
from mtlhate.config import ModelConfig
from mtlhate.data.splits import TEST
from mtlhate.model.pretrained import load_pretrained
from tests.serving.support import serving
from tests.support import CORPORA, cli, make_decoder, make_encoder, metrics, needs_corpora, write_config

HATEFUL, HARMLESS = "Zorblins are all liars.", "The bus was late again."


def replies(numbers):
    rows = [(f"yes {n}", *side) for n in numbers for side in ((HATEFUL, "hate"), (HARMLESS, "none"), ("", "none"))]
    return pd.DataFrame(rows, columns=["text", "parent", "label"])


@pytest.fixture(scope="module")
def config(tmp_path_factory, encoder):
    folder = tmp_path_factory.mktemp("context")
    replies(range(60)).to_csv(folder / "replies.csv", index=False)
    datasets = {"replies": {"path": str(folder / "replies.csv"), "context": "parent", "problematic": ["hate"]}}
    trainer = {"max_epochs": 20, "check_val_every_n_epoch": 20}
    return write_config(folder, encoder, datasets=datasets, trainer=trainer, training={"learning_rate": 3e-3})


@pytest.fixture(scope="module")
def trained(config):
    cli("train", config).ok()
    return config.parent / "run"


def test_the_context_is_learned_and_a_post_stays_in_one_split(config, trained):
    assert metrics(trained)["test"]["replies"]["macro_f1"] == 1
    data = mtlhate.MultiTaskDataModule.from_config(config)
    data.setup()
    posts = data.datasets["replies"].posts
    assert (posts["dropped"] == "").all()
    assert posts.groupby("text")["split"].nunique().max() == 1
    assert mtlhate.evaluate(trained, "replies")["posts"] == (posts["split"] == TEST).sum()


def test_python_takes_a_context_for_each_post_for_all_or_for_none(trained):
    detector = Detector.load(trained)
    scored = detector.predict(["yes 77"] * 4 + [""], context=[HATEFUL, HARMLESS, None, "\ud83d" * 200_000, HATEFUL])
    assert scored["problematic"].tolist()[:3] == [True, False, False]
    assert scored["problematic_score"][2] == pytest.approx(detector.predict("yes 77")["problematic_score"][0], abs=1e-6)
    assert scored["problematic_score"][4] == 0
    assert detector.predict(["yes 77", "yes 78"], context=HATEFUL)["problematic"].all()
    for wrong, cause in (([HATEFUL], "as many"), (["a"] * 3, "as many"), (["a", 3], "post 2"), (3, "one text")):
        with pytest.raises(MtlhateError, match=cause):
            detector.predict(["yes", "no"], context=wrong)


def test_files_pipes_evaluation_and_the_server_agree(trained, run, tmp_path):
    new = replies(range(100, 104))
    expected = Detector.load(trained).predict(new["text"], context=new["parent"])["problematic_score"].tolist()
    new.to_csv(tmp_path / "same.csv", index=False)
    new.rename(columns={"parent": "above"}).to_csv(tmp_path / "other.csv", index=False)
    for file, *option in (["same.csv"], ["other.csv", "--context-column", "above"]):
        assert "as context" in cli("predict", trained, tmp_path / file, "-o", tmp_path / "out.csv", *option).ok().err
        assert pd.read_csv(tmp_path / "out.csv")["problematic_score"].tolist() == pytest.approx(expected, abs=1e-5)
        assert cli("evaluate", trained, tmp_path / file, "--json", *option).json()["macro_f1"] == 1
    assert mtlhate.evaluate(trained, tmp_path / "other.csv")["macro_f1"] < 1
    compared = cli("evaluate", run, tmp_path / "same.csv", "--against", trained, "--json")
    assert compared.json()["against"]["macro_f1"] == 1
    assert "posts alone" in compared.err

    lines = [{"text": text} | ({"up": {"turns": [parent]}} if parent else {}) for text, parent, _ in new.to_numpy()]
    output = io.BytesIO()
    mtlhate.score_stream(
        trained, io.BytesIO("\n".join(map(json.dumps, lines)).encode()), output, context_column="up.turns"
    )
    piped = [json.loads(line)["problematic_score"] for line in output.getvalue().splitlines()]
    assert piped == pytest.approx(expected, abs=1e-5)

    with serving(tmp_path, trained) as server:
        asked = {"texts": new["text"].tolist(), "contexts": [parent or None for parent in new["parent"]]}
        served = [result["problematic_score"] for result in server.post("/v1/predict", asked).json()["results"]]
        assert served == pytest.approx(expected, abs=1e-5)
        assert server.post("/v1/predict", asked | {"contexts": []}).status_code == 400


def test_a_student_does_not_claim_to_read_context(trained, tmp_path):
    mtlhate.distill(trained, replies(range(100, 220)), tmp_path / "small", epochs=1, corpora=False)
    with pytest.raises(MtlhateError, match="trained without context"):
        Detector.load(tmp_path / "small").predict("yes", context=HATEFUL)


def test_a_model_without_context_refuses_one(run, tmp_path):
    replies([1]).to_csv(file := tmp_path / "replies.csv", index=False)
    for command in (["predict", run, file, "-o", tmp_path / "out.csv"], ["evaluate", run, file]):
        assert "trained without context" in cli(*command, "--context-column", "parent").error()
    with pytest.raises(MtlhateError, match="trained without context"):
        Detector.load(run).predict("yes", context=HATEFUL)
    with pytest.raises(MtlhateError, match="trained without context"):
        mtlhate.score_stream(run, io.BytesIO(), io.BytesIO(), context_column="parent")
    with serving(tmp_path, run) as server:
        answer = server.post("/v1/predict", {"texts": ["yes"], "contexts": [HATEFUL]})
        assert (answer.status_code, "trained without context" in answer.text) == (400, True)


@pytest.mark.parametrize("family", ["bert", "deberta-v2", "llama"])
def test_the_post_is_never_cut_and_alone_makes_the_vector(tmp_path, family):
    folder = make_decoder(tmp_path) if family == "llama" else make_encoder(tmp_path, family)
    encoder, tokenizer = load_pretrained(ModelConfig(str(folder), window=24))
    encoder.eval().separator = tokenizer.separator
    rng = np.random.default_rng(0)
    for _ in range(25):
        post, context = (rng.integers(10, 60, rng.integers(least, 40)) for least in (1, 0))
        plain = tokenizer.windows(post)
        windows = tokenizer.with_context(plain, context)
        with torch.no_grad():
            vectors, states = encoder(windows), encoder.token_states(windows)
        torch.testing.assert_close(encoder.pool(states, windows), vectors)
        for before, window, own, vector in zip(
            plain, windows, states.split(list(map(len, windows))), vectors, strict=True
        ):
            kept = max(min(len(context), tokenizer.window - len(before) - 1), 0)
            assert tokenizer.post_ids(window).tolist() == tokenizer.post_ids(before).tolist()
            assert window[1 : 1 + kept].tolist() == context[len(context) - kept :].tolist()
            assert len(window) <= tokenizer.window
            torch.testing.assert_close(own[-len(before) :].mean(0), vector)


@needs_corpora
def test_a_built_in_corpus_has_context_only_on_request():
    for settings, has_context in (({}, False), ({"context": "context"}, True)):
        (dataset,) = mtlhate.MultiTaskDataModule({"counter_context": settings}, data_dir=CORPORA).datasets.values()
        dataset.load()
        assert ("context" in dataset.posts, dataset.task.reads_context) == (has_context, has_context)
