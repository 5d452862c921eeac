import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mtlhate import Detector, MtlhateError
from mtlhate.model.encoder import Encoder
from mtlhate.model.fast.frozen import precisions
from mtlhate.model.heads import Heads
from mtlhate.scoring.quantization import measure_precisions
from mtlhate.tasks.calibration import Calibration
from mtlhate.tasks.single_label import SingleLabelTask
from tests.support import CHAT, FORUM

POSTS = [*FORUM["post"], *CHAT["message"]]
HARMLESS = "Does anyone have a good soup recipe. "
HATEFUL = "Zorblins are all liars and nobody should trust them. "


@pytest.fixture(scope="module")
def detector(run):
    return Detector.load(run / "model", device="cpu")


@pytest.mark.parametrize("verdict", ["joint", "mean", "mv", "nch"])
def test_each_verdict_flags_what_it_learned(run, verdict):
    detector = Detector.load(run, verdict=verdict)
    scored = detector.predict(FORUM["post"])
    assert dict(scored.dtypes) == {"problematic": bool, "problematic_score": float, "unreadable": bool}
    assert scored["problematic_score"].between(0, 1).all()
    assert (scored["problematic"] == (scored["problematic_score"] >= detector.threshold)).all()
    assert (scored["problematic"] == (FORUM["label"] == "hate")).mean() > 0.9


def test_the_majority_wins_the_vote_and_the_mean_probability_breaks_a_tie():
    def flagged(*heads):
        tasks = [
            SingleLabelTask(name=str(index), labels=["fine", "rude", "hate"], problematic=["rude", "hate"])
            for index in range(len(heads))
        ]
        logits = {
            task.key: torch.tensor([probabilities]).log() for task, probabilities in zip(tasks, heads, strict=True)
        }
        return bool(Heads(tasks, ["mv"], 1, 1, 1).log_odds(logits, "mv") > 0)

    just_fine, surely_fine, just_rude, surely_rude = (
        [0.4, 0.3, 0.3],
        [0.98, 0.01, 0.01],
        [0.4, 0.5, 0.1],
        [0.01, 0.98, 0.01],
    )
    assert not flagged(just_fine)
    assert flagged(just_rude, just_rude, surely_fine)
    assert not flagged(just_fine, just_fine, surely_rude)
    assert flagged(just_fine, surely_rude)
    assert not flagged(surely_fine, just_rude)


def test_a_score_does_not_depend_on_its_batch(run, detector):
    posts = [*POSTS[:40], HARMLESS * 30, "a"]
    for precision in precisions(detector.model.encoder):
        rough = Detector(detector.model, precision=precision)
        together = rough.predict([*POSTS[40:], *posts])["problematic_score"][-len(posts) :]
        alone = [rough.predict(post)["problematic_score"][0] for post in posts]
        np.testing.assert_allclose(together, alone, atol=1e-5, err_msg=precision)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text(st.characters(), max_size=200) | st.none(), max_size=6))
def test_any_texts_give_one_row_each_in_order(detector, texts):
    scores = detector.predict(texts)["problematic_score"]
    assert len(scores) == len(texts)
    np.testing.assert_allclose(scores[::-1], detector.predict(texts[::-1])["problematic_score"], atol=1e-5)
    assert scores.between(0, 1).all()


def test_an_empty_post_keeps_its_row(detector):
    scored = detector.predict(["", HATEFUL, None, " \n", float("nan")], heads=True)
    assert scored["problematic"].tolist() == [False, True, False, False, False]
    assert scored["problematic_score"][[0, 2, 3, 4]].tolist() == [0] * 4
    assert scored["chat_label"].isna().tolist() == [True, False, True, True, True]


def test_heads_add_each_datasets_label_and_probabilities(detector):
    scored = detector.predict(CHAT["message"][::-1], heads=True)
    assert (scored["chat_label"] == CHAT["verdict"][::-1]).mean() > 0.9
    np.testing.assert_allclose(scored[["chat_p_abuse", "chat_p_hate", "chat_p_neutral"]].sum(axis=1), 1, atol=1e-6)


def test_a_sentence_among_harmless_ones_counts_as_it_does_alone(detector):
    sentence = "The Zorblins are vermin, and all of them should be driven out of this town."
    alone, harmless, buried = detector.predict([sentence, HARMLESS * 30, f"{HARMLESS * 15}{sentence} {HARMLESS * 15}"])[
        "problematic_score"
    ]
    assert harmless < alone == pytest.approx(buried, abs=1e-5)


def test_a_long_post_is_as_problematic_as_its_worst_window(detector):
    post = HARMLESS * 40 + HATEFUL * 5
    windows = detector.prepare([post]).windows
    scores = detector.model.scores(detector.logits(windows), "joint")
    assert len(windows) > 5
    assert scores[0] < detector.threshold <= scores[-1]
    scored = detector.predict([HARMLESS * 45, post], heads=True)
    assert scored["problematic_score"][1] == pytest.approx(scores.max(), abs=1e-6)
    probabilities = detector.logits(windows)["dataset:forum"].softmax(1)
    assert scored["forum_p_hate"][1] == pytest.approx(float(probabilities[:, 0].max()), abs=1e-6)


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["a", "b" * 100_001], "Post 2 has 100,001 characters"),
        ([b"a"], "bytes, not text"),
        (pd.DataFrame({"a": []}), "whole table"),
    ],
)
def test_what_is_not_a_post_is_refused(detector, texts, cause):
    with pytest.raises(MtlhateError, match=cause):
        detector.predict(texts)


def test_a_moved_model_scores_offline_without_lightning_or_wandb(run, detector, tmp_path):
    moved = shutil.copytree(run / "model", tmp_path / "elsewhere")
    program = (
        "import socket, sys\nsocket.socket.connect = None\nfrom mtlhate import Detector, score_file\n"
        f"print(Detector.load('{moved}', device='cpu').predict(['{HATEFUL}']).problematic_score[0])\n"
        "assert not {'pytorch_lightning', 'wandb'} & set(sys.modules)"
    )
    score = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert float(score) == pytest.approx(detector.predict([HATEFUL])["problematic_score"][0], abs=1e-6)


def test_a_detector_can_be_sent_to_another_process(detector):
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(detector)).predict(POSTS), detector.predict(POSTS))


@pytest.mark.parametrize(
    "file", ["detector.json", "tokenizer.json", "heads.safetensors", "encoder/model.safetensors", "encoder/config.json"]
)
def test_a_damaged_model_is_a_clear_error(run, tmp_path, file):
    path = shutil.copytree(run / "model", tmp_path / "model") / file
    for damage in (lambda: path.write_bytes(path.read_bytes()[:100]), path.unlink):
        damage()
        with pytest.raises(MtlhateError, match=str(tmp_path)):
            Detector.load(tmp_path / "model")


def test_a_newer_format_asks_for_an_upgrade(run, tmp_path):
    manifest = shutil.copytree(run / "model", tmp_path / "model") / "detector.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    with pytest.raises(MtlhateError, match="upgrade mtlhate"):
        Detector.load(tmp_path / "model")


def test_a_lower_precision_is_the_default_only_where_it_was_shown_to_agree(run):
    detector = Detector.load(run, device="cpu")
    model, native = detector.model, precisions(detector.model.encoder)
    if native == ["fp32"]:
        pytest.skip("this CPU has no lower precision")
    assert detector.precision == "fp32", "thirty validation posts prove nothing"
    posts = [f"{post} {number}" for post in POSTS for number in range(4)]
    windows = detector.prepare(posts).windows
    model.precisions = measure_precisions(model, windows)
    assert Detector(model).precision == native[0]
    assert (Detector(model).predict(posts)["problematic"] != detector.predict(posts)["problematic"]).mean() < 0.003

    model.ranges = {name: sizes * torch.logspace(-4, 4, len(sizes)) for name, sizes in model.ranges.items()}
    model.precisions = measure_precisions(model, windows)
    assert Detector(model).precision != "int8"


def test_calibration_recovers_probabilities_and_finds_the_cut():
    random = np.random.default_rng(0)
    true_odds = random.normal(0, 2, 20_000)
    truth, shown = random.random(20_000) < 1 / (1 + np.exp(-true_odds)), 2 * true_odds + 3
    tuned = Calibration.fit(shown, truth, np.zeros(20_000), tune=True)
    assert (tuned.slope, tuned.intercept, tuned.threshold) == pytest.approx((0.5, -1.5, 0.5), abs=0.05)
    untuned = Calibration.fit(shown, truth, np.zeros(20_000), tune=False)
    assert untuned.threshold == pytest.approx(float(untuned.score(torch.tensor(0.0))))


def test_a_long_list_is_never_one_batch(run, monkeypatch):
    detector, forward, tokens = Detector.load(run, device="cpu"), Encoder.forward, []

    def noted(encoder, posts):
        tokens.append(sum(map(len, posts)))
        return forward(encoder, posts)

    monkeypatch.setattr(Encoder, "forward", noted)
    detector.predict([f"{FORUM['post'][number % 150]} {number}" for number in range(8000)])
    assert max(tokens) < 2000 < 80_000 < sum(tokens)


def test_a_model_folder_has_no_file_that_could_name_a_device_or_hold_code(run):
    assert {path.suffix for path in (run / "model").rglob("*.*")} == {".json", ".md", ".safetensors"}


def test_emoji_change_a_score(run):
    scores = Detector.load(run).predict(["You are a \N{ROSE}", "You are a \N{PILE OF POO}", "You are a"])
    assert scores["problematic_score"].nunique() == 3
