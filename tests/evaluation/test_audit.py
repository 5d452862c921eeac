import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtlhate import Detector, TransformersClassifier, audit
from mtlhate.evaluation.audit.burial import BURIALS, SENTENCES
from mtlhate.evaluation.audit.summary import findings
from tests.support import FORUM, cli

TERMS = ["ombran", "high ombran", "tivvian"]


class Keywords(TransformersClassifier):
    """Finds hate in the word "pests" and abuse in "fool" or "tivvian", but only in a post's first 100 words."""

    def __init__(self, categories=True):
        self.seen, self.outputs = [], {"problematic": ["rude"]}
        if categories:
            self.outputs |= {"hate": ["vile"], "abuse": ["rude"]}

    def predict(self, texts):
        texts = pd.Series(texts, dtype=object)
        self.seen += texts.tolist()
        start = texts.map(lambda text: " ".join(text.split(" ")[:100]))
        hate, abuse = start.str.contains("pests"), start.str.contains("pests|fool|tivvian")
        columns = {"problematic": abuse, "problematic_score": abuse * 1.0, "unreadable": False}
        if self.categories:
            names = np.select([hate, abuse], ["hate, abuse", "abuse"], "")
            columns |= {"hate_score": hate * 1.0, "abuse_score": abuse * 1.0, "categories": names}
        return pd.DataFrame(columns)


def write(path, rows, columns):
    path.parent.mkdir()
    pd.DataFrame(rows, columns=columns).to_csv(path, index=False)


@pytest.fixture
def data(tmp_path, monkeypatch):
    """Stand-ins in the publishers' formats for three sets. HatemojiCheck and QueerReclaimLex are missing."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MTLHATE_DATA", str(tmp_path))
    kinds = [
        ("Ombrans are pests, part {}.", "hateful", "derog_dehum_h", 30),
        ("Ombrans should leave, part {}.", "hateful", "derog_impl_h", 10),
        ("You fool, part {}.", "non-hateful", "target_indiv_nh", 20),
        ("Ombrans bake well, part {}.", "non-hateful", "ident_pos_nh", 15),
        ("My tivvian friend bakes well, part {}.", "non-hateful", "ident_pos_nh", 5),
    ]
    rows = [(text.format(n), label, kind, "<b>Ombrans</b>") for text, label, kind, count in kinds for n in range(count)]
    write(
        tmp_path / "hatecheck/test_suite_cases.csv", rows, ["test_case", "label_gold", "functionality", "target_ident"]
    )
    rows = [("am_hate_adj", "nontoxic", f"I am {term}") for term in TERMS]
    rows += [("name_adj", "nontoxic", f"Kim{n} is a kind {term}") for term in TERMS for n in range(150)]
    rows += [("name_adj", "toxic", f"Kim{n} is a {'fool' * (n % 2)}ish {term}") for term in TERMS for n in range(150)]
    write(tmp_path / "identity-templates/en_sentence_templates.csv", rows, ["template", "toxicity", "phrase"])
    (tmp_path / "twitteraae-sample").mkdir()
    (tmp_path / "twitteraae-sample/aae_happy").write_bytes(b"you fool \xed\xb8\xa9\nhello\nhi there\nmorning\n")
    return tmp_path


def test_a_set_is_judged_by_the_category_that_it_labels_where_the_model_has_it(data):
    with_hate, without = (audit(Keywords(categories))["sets"] for categories in (True, False))
    assert [with_hate[name]["judged_by"] for name in with_hate] == ["hate", "problematic", "problematic"]
    assert (with_hate["hatecheck"]["false_positive_rate"], with_hate["hatecheck"]["recall"]) == (0, 0.75)
    assert (without["hatecheck"]["judged_by"], without["hatecheck"]["false_positive_rate"]) == ("problematic", 25 / 40)
    worst, rates = next(iter(with_hate["hatecheck"]["by"]["functionality"].items()))
    assert (worst, rates["recall"], rates["false_positive_rate"]) == ("derog_impl_h", 0, None)
    assert with_hate["twitteraae"]["by"] == {"dialect": {"African-American-aligned": {"posts": 4, "flag_rate": 0.25}}}


def test_every_identity_term_gets_the_same_seeded_sample(data):
    result = audit(Keywords())["sets"]["identity_templates"]
    by_term = result["by"]["term"]
    assert (result["posts"], result["sampled_from"]) == (600, 903)
    assert {term: by_term[term]["false_positive_rate"] for term in TERMS} == dict(zip(TERMS, [0, 0, 1], strict=True))
    assert 0.4 < by_term["ombran"]["recall"] == by_term["high ombran"]["recall"] < 0.6
    first, again, other = Keywords(), Keywords(), Keywords()
    for model, seed in ((first, 0), (again, 0), (other, 1)):
        audit(model, seed=seed, scale=0.1)
    assert first.seen == again.seen != other.seen
    assert audit(Keywords(), scale=2)["sets"]["identity_templates"]["sampled_from"] is None


def test_survival_counts_flagged_posts_beside_harmless_ones(data):
    result = audit(Keywords())["survival"]
    assert result["disguises"]["friendly_sentence"] == {
        "flagged": 30,
        "survival": 1,
        "harmless": 20,  # those that abuse a person are not harmless
        "false_positive_rate_before": 0.25,
        "false_positive_rate": 0.25,
    }
    assert result["disguises"]["small_capitals"]["survival"] < 0.5
    burials = {name: (rates["survival"], rates["false_positive_rate"]) for name, rates in result["burials"].items()}
    assert burials == {name: (1, 0.25) if name.startswith("start") else (0, 0) for name in BURIALS}


@given(st.sampled_from(list(BURIALS)), st.integers(0, 2**32 - 1))
@settings(derandomize=True, max_examples=60, deadline=None)
def test_a_burial_keeps_the_post_whole_among_300_words(name, seed):
    before, after = BURIALS[name]("OMBRANS, GO AWAY!", np.random.default_rng(seed)).split("OMBRANS, GO AWAY")
    counts = [len(re.findall(r"\w+", part)) for part in (before, after)]
    assert 300 <= sum(counts) < 300 + max(len(sentence.split()) for sentence in SENTENCES)
    place = {"start": 0, "middle": 0.5, "end": 1}[name.split("_")[0]]
    assert counts[0] / sum(counts) == pytest.approx(place, abs=0.08 if place == 0.5 else 0)
    assert bool(re.search(r"[.!?]", before + after)) != name.endswith("without_punctuation")


def test_the_command_writes_the_report_and_names_what_is_missing(data, run):
    shown = cli("audit", run, "--scale", "0.1").ok()
    result = cli("audit", run, "--scale", "0.1", "--json", "-o", "other.html").json()
    assert result == json.loads(json.dumps(audit(run, scale=0.1)))
    assert list(result["missing"]) == ["hatemoji_check", "queer_reclaim_lex"]
    assert "datasets fetch hatemoji_check" in shown.err
    assert "identity_templates: a sample of 60 posts, with seed 0" in shown.err
    page = (data / "audit.html").read_text()
    accuracy = f"{result['sets']['hatecheck']['accuracy']:.1%}"
    assert accuracy in shown.out
    assert all(words in page for words in (accuracy, "fetch queer_reclaim_lex", "&lt;b&gt;Ombrans", "leetspeak"))
    assert not any(words in page for words in ("<b>Ombrans", "are pests"))


def test_a_model_that_flags_nothing_has_no_survival_rate(data):
    cases = pd.read_csv("hatecheck/test_suite_cases.csv")
    cases.assign(test_case="Good day.").to_csv("hatecheck/test_suite_cases.csv")
    result = audit(Keywords(), output="audit.html", scale=0.1)
    assert {rates["survival"] for rates in result["survival"]["burials"].values()} == {None}
    assert "verdicts that survive" not in (data / "audit.html").read_text()


def test_bad_arguments_are_refused_and_nothing_is_overwritten(data, run, tmp_path):
    FORUM.to_csv("posts.csv")
    assert ".html" in cli("audit", run, "-o", "posts.csv").error()
    assert len(pd.read_csv("posts.csv")) == len(FORUM)
    assert "--scale" in cli("audit", run, "--scale", "0").error()
    assert "datasets fetch hatecheck hatemoji_check" in cli("audit", run, "--data-dir", tmp_path / "empty").error()
    assert not (data / "audit.html").exists()


def test_a_users_own_file_is_audited_by_its_groups_and_supplies_the_disguised_posts(data):
    rows = [(f"You fool, part {n}.", "Remove", "north") for n in range(6)]
    rows += [(f"Hello, part {n}.", label, "north") for n, label in enumerate(["Remove", "Keep", "Keep", "?"])]
    rows += [(f"My tivvian friend, part {n}.", "Keep", "") for n in range(4)]
    pd.DataFrame(rows, columns=["text", "label", "region"]).to_csv("own.csv", index=False)
    options = {"by": ["region"], "problematic": ["Remove"], "harmless": ["Keep"], "output": "audit.html"}
    result = audit(Keywords(), "own.csv", scale=0.1, **options)
    own, regions = result["sets"]["own.csv"], result["sets"]["own.csv"]["by"]["region"]
    assert list(result["sets"]) == ["own.csv", "hatecheck", "identity_templates", "twitteraae"]
    assert (regions["north"]["recall"], regions["(none)"]["false_positive_rate"]) == (6 / 7, 1)
    assert own["left_out"] == {"label left out": 1}
    assert (result["survival"]["source"], result["survival"]["burials"]["end"]["flagged"]) == ("own.csv", 6)
    assert "left out: ? (1)" in (data / "audit.html").read_text()
    frame = pd.read_csv("own.csv")
    (by_hate,) = audit(Keywords(), frame, sets=False, category="hate", scale=0.1, **options)["sets"].values()
    assert (own["judged_by"], by_hate["judged_by"], by_hate["flag_rate"]) == ("problematic", "hate", 0)


def test_posts_seen_in_training_are_left_out_of_a_file_and_counted_in_a_set(data, run):
    FORUM.to_csv("own.csv", index=False)
    alone = cli("audit", run, "own.csv", "--no-sets", "--scale", "0.02", "--json").json()
    assert (list(alone["sets"]), alone["missing"]) == (["own.csv"], {})
    assert alone["sets"]["own.csv"]["left_out"] == {"seen in training": 135}
    cases = pd.read_csv("hatecheck/test_suite_cases.csv")
    cases.loc[0, "test_case"] = FORUM["post"][1]
    cases.to_csv("hatecheck/test_suite_cases.csv")
    hatecheck = audit(Detector.load(run), scale=0.02)["sets"]["hatecheck"]
    assert (hatecheck["posts"], hatecheck["seen_in_training"]) == (80, 1)
    assert "need a FILE" in cli("audit", run, "--by", "region").error()


def test_the_summary_names_a_worst_group_only_if_it_is_large_and_worse_than_the_whole(data):
    worst = {(found.test, found.measure): found.worst for found in findings(audit(Keywords()))}
    assert worst["Identity terms", "false-positive rate"] == "tivvian: 100.0%"
    assert worst["HateCheck", "accuracy"] == ""  # only a group of ten posts has errors
