"""`distill`: a student that has all of its teacher's outputs."""

import json

import numpy as np
import pandas as pd
import pytest

import mtlhate
from mtlhate import Detector, MtlhateError
from mtlhate.config import ModelConfig
from mtlhate.data.tokenizer import Tokenizer
from mtlhate.model.folder import Model
from mtlhate.training.distillation.posts import paired_windows, training_posts
from tests.support import CHAT, DATASETS, FORUM, cli, make_decoder, make_encoder, metrics, weights, write_config

POSTS = [*FORUM["post"], *CHAT["message"]]


@pytest.fixture(scope="module")
def teacher(tmp_path_factory, encoder):
    chat = DATASETS["chat"] | {"categories": {"abuse": ["abuse", "hate"]}}
    rating = DATASETS["chat"] | {"task": "regression", "labels": {"neutral": 1, "abuse": 3, "hate": 5}}
    datasets = DATASETS | {"chat": chat, "rating": rating | {"problematic": None, "parent": "chat"}}
    folder = tmp_path_factory.mktemp("teacher")
    mtlhate.train(write_config(folder, encoder, datasets=datasets, trainer={"max_epochs": 8}))
    return folder / "run"


def assert_imitates(student, teacher):
    expected, scored = (Detector.load(model).predict(POSTS, heads=True) for model in (teacher, student))
    assert list(scored) == list(expected)
    for column in ("problematic_score", "abuse_score", "forum_p_hate", "chat_p_neutral"):
        assert np.corrcoef(scored[column], expected[column])[0, 1] > 0.85
    assert (scored["problematic"] == expected["problematic"]).mean() > 0.85


def sizes(model):
    config = json.loads((model / "encoder" / "config.json").read_text())
    return config["num_hidden_layers"], config["intermediate_size"]


def test_a_student_cut_from_its_teacher_has_every_output_and_agrees(teacher, tmp_path):
    pd.DataFrame({"body": [f"{post} indeed" for post in POSTS[:50]]}).to_csv(tmp_path / "own.csv")
    before = weights(teacher)
    result = cli("distill", teacher, tmp_path / "own.csv", "-o", tmp_path / "small", "--epochs", 12, "--json").json()
    assert_imitates(tmp_path / "small", teacher)
    assert sizes(tmp_path / "small") == (1, sizes(teacher / "model")[1] // 4)
    assert list(result["agreement"]) == ["problematic", "abuse"]
    assert result["posts"] + result["held_out"] == 50 + len(set(training_posts(Model.load(teacher), None, False)))
    assert all((values == before[name]).all() for name, values in weights(teacher).items())
    assert "# Distilled" in (tmp_path / "small" / "README.md").read_text()
    tested = mtlhate.evaluate(tmp_path / "small", FORUM, text_column="post", problematic=["hate"])
    assert tested["left_out"]["seen in training"] > 100


def test_layers_that_are_asked_for_stay_whole(teacher, tmp_path):
    mtlhate.distill(teacher, [], tmp_path / "small", layers=1, epochs=1)
    assert sizes(tmp_path / "small") == (1, sizes(teacher / "model")[1])


def test_a_student_may_have_another_width(teacher, tmp_path):
    other = make_encoder(tmp_path / "other", hidden_size=48, num_hidden_layers=1)
    mtlhate.distill(teacher, [], tmp_path / "small", encoder=str(other), epochs=100)
    assert_imitates(tmp_path / "small", teacher)


def test_a_student_with_another_vocabulary_reads_the_text_of_each_window(teacher, tmp_path):
    ours = Model.load(teacher).tokenizer
    theirs = Tokenizer.from_pretrained(ModelConfig(str(make_decoder(tmp_path))))
    teachers, students = paired_windows(["", POSTS[0], ". ".join(POSTS[:9])], ours, theirs)
    assert len(teachers) == len(students) > 5
    for one, same in zip(teachers[:3], students, strict=False):
        assert ours.decode(one).replace(" ", "").startswith(theirs.decode(same).lower().replace(" ", ""))


def test_no_test_post_teaches_the_student(teacher):
    splits = [own["splits"] for name, own in metrics(teacher)["data"].items() if name != "rating"]
    expected = sum(own["train"] + own["validation"] for own in splits)
    assert len(set(training_posts(Model.load(teacher), None, False))) == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"corpora": False}, "at least 100 different posts"),
        ({"layers": 2}, "fewer layers than its encoder's 2"),
        ({"text_column": "nope"}, "no column 'nope'"),
        ({"epochs": 0}, "at least one epoch"),
    ],
)
def test_what_cannot_work_is_refused_and_leaves_nothing(teacher, tmp_path, options, cause):
    with pytest.raises(MtlhateError, match=cause):
        mtlhate.distill(teacher, FORUM[:20], tmp_path / "small", **options)
    assert not list(tmp_path.iterdir())


def test_a_student_that_has_learned_too_little_gets_a_warning(teacher, tmp_path):
    other = make_encoder(tmp_path / "other", hidden_size=48, num_hidden_layers=1)
    assert "poorly" in cli("distill", teacher, "-o", tmp_path / "small", "--encoder", other, "--epochs", 1).ok().err
    assert "only one layer" in cli("distill", tmp_path / "small", "-o", tmp_path / "smaller").error()
