"""No label lands on a side by a silent guess."""

import datasets
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtlhate import FrameDataset, MtlhateError, evaluate
from mtlhate.config import DatasetConfig
from mtlhate.data import registry
from tests.support import FORUM, cli, write_config

STRAY = {"Keep": 90, "Remove": 30, "Removed": 20, "N/A": 10}
ESCAPE = "\x1b[31mRED\x1b]0;title\x07\x9b0m\u202e"


def labelled(folder, counts, **columns):
    """A file of posts that no model has seen, with so many of each label."""
    labels = [label for label, count in counts.items() for _ in range(count)]
    posts = pd.DataFrame({"text": "Well now " + FORUM["post"][: len(labels)], "label": labels, **columns})
    posts.to_csv(folder / "new.csv", index=False)
    return folder / "new.csv"


@pytest.mark.parametrize("command", ["evaluate", "adapt", "audit", "zeroshot"])
def test_with_several_unlisted_labels_a_command_asks_and_then_shows_each_side(command, run, encoder, tmp_path):
    model = encoder if command == "zeroshot" else run
    extra = {"adapt": ["-o", tmp_path / "out"], "audit": ["-o", tmp_path / "a.html", "--scale", "0.01"]}
    arguments = [command, model, labelled(tmp_path, STRAY), *extra.get(command, []), "--problematic", "Remove"]
    assert "with --harmless for each: Keep, N/A, Removed." in cli(*arguments).error()
    result = cli(*arguments, "--problematic", "removed", "--harmless", "keep", "--json")
    assert "problematic: Remove (30), Removed (20); harmless: Keep (90); left out: N/A (10)" in result.err
    metrics = next(iter(result.json()["sets"].values())) if command == "audit" else result.json()
    assert metrics["sides"]["left out"] == {"N/A": 10}
    assert metrics.get("before", metrics)["posts"] == 140


@pytest.mark.parametrize(
    ("labels", "named", "problematic"),
    [
        (["Keep", "Remove"], {"harmless": ["keep"]}, ["Remove"]),
        (["none", "neutral", "ban"], {"problematic": ["ban"]}, ["ban"]),  # the model knows the others as harmless
        (["ok", "hate", "abuse"], {"harmless": ["ok"]}, ["abuse", "hate"]),
        (["0", "False", "no", "1.0", "TRUE", "Yes"], {"problematic": [1]}, ["1.0"]),
    ],
)
def test_sides_that_leave_no_doubt_are_accepted(run, tmp_path, labels, named, problematic):
    counts = {label: 10 - place for place, label in enumerate(labels)}
    sides = evaluate(run, labelled(tmp_path, counts), **named)["sides"]
    assert (list(sides["problematic"]), list(sides)) == (problematic, ["problematic", "harmless"])


@pytest.mark.parametrize(
    ("labels", "named", "cause"),
    [
        (["hate", "abuse", "neutral"], {"problematic": ["hate"]}, "--harmless for each: abuse, neutral"),
        (["1", "0", "-1"], {"problematic": [1]}, "--harmless for each: -1, 0"),
        (["Keep", "Kept", "Remove"], {"harmless": ["Keep"]}, "--problematic for each: Kept, Remove"),
        (["Keep", "Remove"], {"problematic": ["Remove"], "harmless": ["Kept"]}, "'Kept' in 'harmless' does not occur"),
        (["1", "0"], {"problematic": [1], "harmless": ["true"]}, "both problematic and harmless"),
    ],
)
def test_sides_that_leave_doubt_are_refused(run, tmp_path, labels, named, cause):
    with pytest.raises(MtlhateError, match=cause):
        evaluate(run, labelled(tmp_path, dict.fromkeys(labels, 5)), **named)


YES, NO = ["1", "1.0", "True", "TRUE", " true", "yes", "Yes"], ["0", "0.0", "False", "false", "no", "NO "]


@given(st.lists(st.sampled_from(YES + NO), max_size=20), st.sampled_from(YES))
@settings(derandomize=True, max_examples=25, deadline=None)
def test_every_spelling_of_one_is_one_class(written, named):
    written = ["1", "False", *written]
    dataset = FrameDataset("mixed", pd.DataFrame({"text": "post", "label": written}), problematic=[named])
    dataset.load()
    assert dataset.problematic_posts().tolist() == [label in YES for label in written]
    assert len(dataset.task.labels) == 2


def test_training_and_checking_show_each_labels_side(tmp_path, encoder):
    file = labelled(tmp_path, {"0": 48, "False": 42, "1": 32, "True": 20, "": 5, "spam": 3})
    own = {"path": str(file), "problematic": [1], "labels": {"spam": None}}
    config = write_config(tmp_path, encoder, datasets={"mine": own})
    trained = cli("train", config, "trainer.max_steps=1").ok()
    assert "mine: problematic: 1 (52); harmless: 0 (90); left out: (blank) (5), spam (3)" in trained.err
    checked = [line.split() for line in cli("datasets", "check", config).ok().out.splitlines()]
    assert all(row in checked for row in (["1", "problematic", "52"], ["spam", "left", "out", "3"]))


def test_one_class_has_no_macro_f1_and_a_blank_can_be_named(run, tmp_path):
    arguments = ["evaluate", run, labelled(tmp_path, {"": 80, " ": 10, "x": 60}), "--problematic", "x"]
    one_class = cli(*arguments, "--json")
    assert (one_class.json()["macro_f1"], one_class.json()["verdicts"]["mv"]["macro_f1"]) == (None, None)
    assert "--harmless ''" in one_class.err
    assert "none, as the posts have one class" in cli(*arguments).ok().out
    both = cli(*arguments, "--harmless", "", "--json").json()
    assert both["sides"] == {"problematic": {"x": 60}, "harmless": {"(blank)": 90}}
    assert (both["posts"], both["left_out"], both["classes"]["harmless"]["posts"]) == (150, {}, 90)
    reversed_sides = evaluate(run, tmp_path / "new.csv", problematic=[""])
    assert reversed_sides["confusion"] == both["confusion"][::-1]


def test_a_validation_split_of_one_class_is_refused(tmp_path, encoder):
    split = np.where(np.arange(100) < 10, "validation", "train")
    own = {"path": str(labelled(tmp_path, {"0": 50, "1": 50}, split=split)), "problematic": [1], "split": "split"}
    assert (
        "validation split has one class" in cli("train", write_config(tmp_path, encoder, datasets={"a": own})).error()
    )


@pytest.mark.parametrize(
    ("options", "labels", "unlabelled"),
    [
        ({"problematic": ["1"]}, ["0", "1"], 2),
        ({"problematic": ["-1"]}, ["-1", "0", "1"], 0),
        ({"problematic": ["1"], "labels": {"-1": "kind"}}, ["0", "1", "kind"], 0),
        ({"task": "regression"}, ["label"], 0),
    ],
)
def test_minus_one_on_the_hub_is_no_label_unless_it_is_named(tmp_path, options, labels, unlabelled):
    datasets.Dataset.from_dict({"text": list("abcdef"), "label": [0, 1, -1] * 2}).save_to_disk(tmp_path)
    dataset = registry.create("hub", DatasetConfig(huggingface=str(tmp_path), **options), None)
    dataset.load()
    assert (dataset.task.labels, dataset.summary()["dropped"].get("no label", 0)) == (labels, unlabelled)


def test_a_label_or_a_name_cannot_steer_the_terminal(run, encoder, tmp_path):
    file = labelled(tmp_path, {f"bad{ESCAPE}": 60, f"fine{ESCAPE}": 90}, **{f"group{ESCAPE}": ESCAPE})
    own = {"path": str(file), "problematic": [f"bad{ESCAPE}"]}
    config = write_config(tmp_path, encoder, datasets={"mine": own})
    results = [
        cli("evaluate", run, file),
        cli("evaluate", run, file, "--problematic", ESCAPE),
        cli("evaluate", run, file, "--problematic", f"bad{ESCAPE}", "--by", f"group{ESCAPE}").ok(),
        cli("datasets", "check", config).ok(),
        cli("train", config, "trainer.max_steps=1").ok(),
    ]
    for result in results:
        assert "RED" in result.out + result.err
        assert (result.out + result.err).replace("\n", "").isprintable()
