"""Early exit, from the end of training to each way of scoring."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import mtlhate
from mtlhate import Detector
from mtlhate.model.exits import Exits, layer_means
from mtlhate.model.fast.frozen import FrozenEncoder
from mtlhate.model.folder import Model
from mtlhate.training import early_exit
from tests.model.support import load, random_windows, relative_error, separately
from tests.support import CHAT, cli, make_encoder, write_config

SCORES = ["problematic_score", "hate_score", "abuse_score"]


def made_up_posts(count, seed=0):
    rows = CHAT.sample(count, replace=True, random_state=seed, ignore_index=True)
    numbers = pd.Series(np.random.default_rng(seed).choice(10_000, count, replace=False)).astype(str)
    return pd.DataFrame({"text": numbers + " " + rows["message"], "label": rows["verdict"]})


POSTS = made_up_posts(400, seed=1)["text"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home = tmp_path_factory.mktemp("exits")
    sides = np.repeat(["train", "validation", "test"], [2000, early_exit.VALIDATION_POSTS + 300, 50])
    made_up_posts(len(sides)).assign(split=sides).to_csv(home / "posts.csv", index=False)
    dataset = {"path": str(home / "posts.csv"), "split": "split", "problematic": ["abuse", "hate"]}
    dataset["categories"] = {"hate": ["hate"], "abuse": ["abuse", "hate"]}
    settings = {
        "recipe": "plain",
        "datasets": {"posts": dataset},
        "model": {"categories": True, "policy": ["hate", "abuse"], "verdicts": ["joint"]},
        "training": {"learning_rate": 3e-3},
    }
    mtlhate.train(write_config(home, make_encoder(home / "encoder", num_hidden_layers=3), **settings))
    return home / "run" / "model"


@pytest.fixture(scope="module")
def exact(folder):
    return Detector.load(folder, precision="fp32").predict(POSTS)


def depths_of(detector):
    return detector.early_logits(detector.prepare(POSTS.tolist()).windows)[1]


@torch.no_grad()
def misled(folder, **options):
    """A detector whose exits take every post, and guess the vector of one that is flagged."""
    detector = Detector.load(folder, **options)
    windows = detector.prepare(POSTS.tolist()).windows
    vectors = FrozenEncoder(detector.model.encoder, "fp32")(windows)
    worst = detector.model.scores(detector.model.heads(vectors), detector.verdict).argmax()
    detector.model.exits.cutoff.fill_(torch.inf)
    detector.model.exits.layers[0].vector.weight.zero_()
    detector.model.exits.layers[0].vector.bias.copy_(vectors[worst])
    return detector


def test_training_fits_exits_that_harmless_posts_take_and_that_keep_every_decision(folder, exact):
    detector = Detector.load(folder)
    assert detector.exits_early
    found, exited = detector.predict(POSTS), depths_of(detector) < 3
    assert exited.mean() > 0.2
    assert not found["problematic"][exited].any()
    assert (found["problematic"] != exact["problematic"]).mean() < 0.006  # 400 posts cannot show 0.3%
    assert (found["categories"] != exact["categories"]).mean() < 0.006
    assert (found[SCORES] - exact[SCORES]).abs().mean().max() < 0.02


def test_a_score_does_not_depend_on_the_batch(folder):
    detector = Detector.load(folder)
    alone = pd.concat([detector.predict(post) for post in POSTS[:40]])
    assert alone[SCORES].to_numpy() == pytest.approx(detector.predict(POSTS)[SCORES][:40].to_numpy(), abs=1e-5)


def test_only_the_whole_model_flags_a_post(folder, exact):
    detector = misled(folder)
    assert (depths_of(detector) == 3).all()
    assert detector.predict(POSTS)["problematic"].equals(exact["problematic"])


@pytest.mark.parametrize(
    ("options", "exits"),
    [
        ({"policy": ["abuse", "hate"]}, True),
        ({"remove_at": 0.999, "review_at": 0.99}, True),
        ({"review_at": 0.001}, False),
        ({"policy": ["hate"]}, False),
        ({"verdict": "joint"}, False),
        ({"precision": "fp32"}, False),
    ],
)
def test_exits_are_taken_only_for_what_they_were_checked_for(folder, options, exits):
    detector = Detector.load(folder, **options)
    assert detector.exits_early == exits
    assert pickle.loads(pickle.dumps(detector)).exits_early == exits


def test_heads_and_explanations_come_from_every_layer(folder, monkeypatch):
    detector = Detector.load(folder)
    monkeypatch.setattr(Exits, "encode", lambda *_: pytest.fail("a post took an exit"))
    assert len(detector.predict(POSTS, heads=True)) == len(POSTS)
    assert len(detector.explain("nice day", evaluations=10)) == 2


def test_predict_says_whether_posts_exit_early(folder, tmp_path):
    POSTS.to_csv(tmp_path / "posts.csv", index=False)
    command = ["predict", folder, tmp_path / "posts.csv", "-o", tmp_path / "scored.csv"]
    assert "early exit" in cli(*command).ok().err
    scores = pd.read_csv(tmp_path / "scored.csv")["problematic_score"]
    assert scores.tolist() == pytest.approx(
        Detector.load(folder).predict(POSTS)["problematic_score"].tolist(), abs=1e-5
    )
    assert "early exit" not in cli(*command, "--precision", "fp32").ok().err


def test_an_adapted_model_takes_no_exits_that_were_checked_for_another_verdict(folder, tmp_path):
    posts = made_up_posts(200, seed=2)
    mtlhate.adapt(folder, posts, tmp_path / "adapted", problematic=["hate"], harmless=set(posts["label"]) - {"hate"})
    adapted = Detector.load(tmp_path / "adapted")
    assert adapted.verdict == "adapted"
    assert not adapted.exits_early


def test_exits_that_change_verdicts_fail_the_check_and_are_not_saved(folder, tmp_path, monkeypatch):
    model = Model.load(folder)
    windows = Detector(model).prepare(made_up_posts(early_exit.VALIDATION_POSTS)["text"].tolist()).windows
    monkeypatch.setattr(early_exit, "STEPS", 5)
    monkeypatch.setattr(early_exit, "_highest_safe_cutoff", lambda *_: torch.inf)
    monkeypatch.setattr(Model, "is_flagged", lambda _, logits, __: np.zeros(len(logits["joint"]), bool))
    early_exit.fit_exits(model, windows[:200], windows)
    model.save(tmp_path / "model")
    assert model.early_exit["changed"]["problematic"] > 0.003
    assert not (tmp_path / "model" / "exits.safetensors").exists()
    assert not Detector.load(tmp_path / "model").exits_early


def test_exits_pass_the_check_among_posts_that_are_nearly_all_flagged(folder, exact):
    detector = Detector.load(folder)
    flagged, exiting = POSTS[exact["problematic_score"] > 0.9], POSTS[depths_of(detector) == 1]
    windows = detector.prepare([*flagged, *exiting[: len(flagged) // 20]]).windows
    result = early_exit.compare_with_whole_model(detector, windows)
    assert result["times_fewer_layers"] < early_exit.LEAST_SPEED_UP
    assert result["passed"]


def test_a_student_gets_exits_of_its_own(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("mtlhate.training.distillation.run.HELD_OUT", 200)
    monkeypatch.setattr(early_exit, "VALIDATION_POSTS", 200)
    mtlhate.distill(folder, made_up_posts(2000, seed=2), tmp_path / "small", layers=2, epochs=4, corpora=False)
    assert set(depths_of(Detector.load(tmp_path / "small"))) == {1, 2}


def test_an_experiments_run_is_not_tuned_for_scoring_unless_it_asks(tmp_path, encoder):
    config = write_config(tmp_path, encoder, experiment={"protocol": "ablation"}, trainer={"max_steps": 1})
    for overrides in ([], ["training.tune_scoring=true"]):
        runs = tmp_path / f"runs-{len(overrides)}"
        mtlhate.run_experiment(config, f"experiment.runs={runs}", *overrides)
        (run,) = runs.glob("*/model")
        assert bool(Model.load(run).precisions) == bool(overrides)


def test_few_validation_posts_give_no_exits(run):
    assert not Detector.load(run).exits_early


def test_damaged_exits_are_a_clear_error(folder, tmp_path):
    (shutil.copytree(folder, tmp_path / "model") / "exits.safetensors").write_bytes(b"cut")
    with pytest.raises(mtlhate.MtlhateError, match="damaged"):
        Detector.load(tmp_path / "model")


@pytest.mark.parametrize("family", ["bert", "roberta", "modernbert"])
def test_a_window_gets_its_exits_guess_or_else_the_whole_encoders_vector(tmp_path, family):
    encoder = load(make_encoder(tmp_path, family, num_hidden_layers=4))
    frozen, exits = FrozenEncoder(encoder, "fp32"), Exits(encoder).requires_grad_(False)
    windows = random_windows(encoder, count=120)
    means, whole = layer_means(frozen, windows), separately(encoder, windows)
    for way_out, inputs in zip(exits.layers, means[:-1], strict=True):
        way_out.centre.copy_(inputs.mean(0))
        way_out.risk.bias -= way_out(inputs)[1].quantile(0.3)
    exits.cutoff.zero_()
    vectors, depths = exits.encode(frozen, windows)
    by_depth = torch.stack([*(way_out(own)[0] for way_out, own in zip(exits.layers, means, strict=False)), whole])
    assert set(depths) == {1, 2, 3, 4}
    assert relative_error(vectors, by_depth[depths - 1, np.arange(len(windows))]) < 1e-5
    assert relative_error(means[-1], whole) < 1e-5
