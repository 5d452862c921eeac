import json
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml

from mtlhate.config import DatasetConfig
from mtlhate.corpora.groups import NAMES
from mtlhate.corpora.hatexplain import HateXplainSpans
from mtlhate.corpora.stormfront import ARCHIVE
from mtlhate.data import registry
from mtlhate.data.category_labels import parse_rules
from mtlhate.tasks.categories import BUILT_IN
from mtlhate.tasks.spans import spans_in
from tests.support import CHAT, CORPORA, ROOT, check, cli, needs_corpora

PUBLISHED = {
    "davidson": {"hate": 1430, "offensive": 19190, "neither": 4163},
    "waseem": {"none": 11115, "sexism": 3148, "racism": 1939},
    "reddit": {"hate": 4696, "non-hate": 9565},
    "gab": {"hate": 13005, "non-hate": 13580},
    "fox": {"hate": 435, "non-hate": 1093},
    "hasoc2019": {"HATE": 1267, "OFFN": 522, "PRFN": 760, "NONE": 4456},
    "stormfront": {"noHate": 9507, "hate": 1196, "relation": 168, "idk/skip": 73},
    "hateval": {"hate": 5470, "non-hate": 7530},
    "dynahate": {"hate": 19889, "nothate": 16670},
    "olid_a": {"NOT": 9460, "OFF": 4640},
    "olid_b": {"TIN": 4089, "UNT": 551},
    "olid_c": {"IND": 2507, "GRP": 1152, "OTH": 430},
    "offenseval2020_en_a": {"NOT": 2807 + 304, "OFF": 1080 + 72},
    "offenseval2020_en_b": {"TIN": 850 + 11216, "UNT": 572 + 2957},
    "offenseval2020_en_c": {"IND": 580, "GRP": 190, "OTH": 80},
    "offenseval2020_ar": {"NOT": 8009, "OFF": 1991},
    "offenseval2020_da": {"NOT": 2864, "OFF": 425},
    "offenseval2020_el": {"NOT": 7559, "OFF": 2728},
    "offenseval2020_tr": {"NOT": 28437, "OFF": 6847},
    "hatecheck": {"hateful": 2563, "non-hateful": 1165},
}

# These are only read, since splitting them all together takes long.
FURTHER = {
    "context_toxicity": {"toxic": 151 + 59, "non-toxic": 19790},
    "convabuse": {"abusive": 717, "homophobic": 27, "intellectual": 117, "sexist": 93, "sex_harassment": 211},
    "counter_context": {"hate": 1919, "neutral": 3304, "counter-speech": 1622},
    "germeval2018": {"ABUSE": 1795, "INSULT": 976, "PROFANITY": 119, "OTHER": 5651},
    "ghc": {"hd": 1857 + 491, "cv": 131 + 24, "vo": 1379 + 369},
    "hatemoji_build": {"animosity": 568, "derogation": 1961, "dehumanizing": 233, "threatening": 203, "non-hate": 2947},
    "hatexplain": {"hatespeech": 5935, "offensive": 5480, "normal": 7814},
    "hatexplain_spans": {"spans": 11412},
    "implicit_hate": {"explicit_hate": 1089, "implicit_hate": 7100, "not_hate": 13291},
    "md_agreement": {"offensive": 3368, "not-offensive": 7385},
    "popquorn": {"offensiveness": 1500},
    "surge_toxicity": {"Toxic": 501, "Not Toxic": 499},
    "told_br": {"homophobia": 176, "obscene": 2403, "insult": 1869, "racism": 33, "misogyny": 133, "xenophobia": 42},
    "toxic_spans": {"spans": 10629 - 485 - 43 - 394},
    "toxigen": {"toxic": 3383, "benign": 5577},
    "tweeteval_offensive": {"offensive": 4640, "not-offensive": 9460},
}
TEST_POSTS = {
    "convabuse": 853,
    "counter_context": 713,
    "germeval2018": 3532,
    "ghc": 5510,
    "hatemoji_build": 593,
    "hatexplain": 1924,
    "hatexplain_spans": 1924,
    "md_agreement": 3057,
    "toxic_spans": 2000,
    "tweeteval_offensive": 860,
}


@needs_corpora
@pytest.mark.parametrize("name", FURTHER)
def test_a_further_corpus_has_its_publishers_labels_splits_and_checksums(name):
    dataset = registry.create(name, DatasetConfig(split="publisher" if name in TEST_POSTS else None), CORPORA)
    dataset.load()
    assert dataset.summary()["labels"] == FURTHER[name]
    assert dataset.summary()["splits"]["test"] == TEST_POSTS.get(name, 0)
    others = [download.file for download in dataset.downloads if not download.matches(dataset.folder / download.file)]
    assert others == (["dataset.json"] if name.startswith("hatexplain") else [])  # our copy of that one is rebuilt


def test_a_corpus_declares_its_categories_by_labels_that_it_has():
    for name in [*FURTHER, "jigsaw_toxic", "mhs", "civil_comments", "phrases"]:
        dataset = registry.create(name, DatasetConfig(), None)
        rules = parse_rules(dataset.categories, name)
        assert {label for yes, unknown in rules.values() for label in [*yes, *unknown]} <= set(dataset.classes)
        assert set(rules) <= set(BUILT_IN)
        assert rules or dataset.task_type in ("regression", "spans")


@needs_corpora
@pytest.mark.parametrize("name", ["hatexplain", "hatemoji_build", "toxigen"])
def test_hateful_posts_alone_have_targeted_groups_and_by_shared_names(name):
    dataset = registry.create(name, DatasetConfig(), CORPORA)
    dataset.load()
    categories = dataset.category_targets()
    groups = categories.filter(like="target_").rename(columns=lambda column: column.removeprefix("target_"))
    assert {"black", "jewish", "lgbt", "muslim", "women"} <= set(groups) <= {*NAMES, "other"}
    assert groups[categories["hate"] < 0.5].isna().all(axis=None)
    assert groups[categories["hate"] >= 0.5].notna().mean(axis=None) > 0.95


def test_a_rationale_marks_the_words_that_half_of_the_annotators_chose(tmp_path):
    rationales = [[0, 1, 1, 0, 1], [1, 1, 1, 0, 1], [0, 0, 0, 0, 0]]
    post = {"post_tokens": ["<user>", "silly", "zorblins", "are", "liars"], "rationales": rationales}
    (folder := tmp_path / "hatexplain").mkdir()
    (folder / "dataset.json").write_text(json.dumps({"1": post}))
    (folder / "post_id_divisions.json").write_text(json.dumps({"train": ["1"]}))
    dataset = HateXplainSpans(data_dir=tmp_path)
    dataset.load()
    text = dataset.posts["text"][0]
    assert [text[start:end] for start, end in spans_in(dataset.targets[0])] == ["silly zorblins", "liars"]


@needs_corpora
def test_hatemojis_pairs_stay_in_one_split():
    dataset = registry.create("hatemoji_build", DatasetConfig(), CORPORA)
    check([dataset])
    sides = dataset.posts["split"].where(dataset.posts["dropped"] == "").set_axis(dataset.read()["entry_id"])
    partners = sides[dataset.read()["matched_id"]]
    assert sides.nunique() == 3
    assert np.nanmax(np.abs(sides.to_numpy() - partners.to_numpy())) == 0


@needs_corpora
def test_toxigens_bytes_literals_become_text():
    texts = registry.create("toxigen", DatasetConfig(), CORPORA).read()["text"]
    assert not texts.str.match("b['\"]").any()


@needs_corpora
def test_the_counts_are_the_publishers():
    report = cli("datasets", "check", *PUBLISHED, "--data-dir", CORPORA, "--json").json()
    for name, labels in PUBLISHED.items():
        stray = report[name]["dropped"].get("malformed line", 0)
        assert (report[name]["labels"], report[name]["rows_read"] - stray) == (labels, sum(labels.values()))
    official = [facts["splits"]["test"] for name, facts in report.items() if name.startswith(("olid", "offenseval"))]
    assert official == [860, 240, 213, 3887, 1422, 850, 2000, 329, 1544, 3528]
    repeats = {
        name: (report[name]["duplicates"], report[name]["conflicts"]) for name in ("davidson", "fox", "stormfront")
    }
    assert repeats == {"davidson": (0, 0), "fox": (8, 0), "stormfront": (184, 3)}
    assert (report["reddit"]["dropped"]["deleted"], report["gab"]["dropped"]["empty"]) == (339, 522)
    assert report["gab"]["overlap"]["reddit"] == report["reddit"]["overlap"]["gab"] > 0
    assert ARCHIVE.matches(CORPORA / "stormfront" / ARCHIVE.file)


@needs_corpora
@pytest.mark.parametrize(("name", "test"), [("hateval", 3000), ("hasoc2019", 1153), ("stormfront", 478)])
def test_a_publishers_own_test_split(name, test):
    report = check([registry.create(name, DatasetConfig(split="publisher"), CORPORA)])
    assert report[name]["splits"]["test"] == test


@needs_corpora
@pytest.mark.parametrize(
    ("name", "group"), [("fox", "author"), ("fox", "thread"), ("reddit", "thread"), ("waseem", "author")]
)
def test_a_corpus_splits_by_its_groups(name, group):
    dataset = registry.create(name, DatasetConfig(group=group), CORPORA)
    check([dataset])
    used = dataset.posts[dataset.posts["dropped"] == ""]
    assert used["split"].groupby(dataset.read()[group]).nunique().max() == 1


@needs_corpora
def test_jigsaw_in_a_sample_of_the_publishers_file(tmp_path):
    (tmp_path / "jigsaw-toxic").mkdir()
    shutil.copy(CORPORA / "jigsaw-toxic" / "train_sample.csv", tmp_path / "jigsaw-toxic" / "train.csv")
    dataset = registry.create("jigsaw_toxic", DatasetConfig(), tmp_path)
    dataset.load()
    assert list(dataset.summary()["labels"].values()) == [1356, 167, 729, 47, 693, 134]


def test_mhs_joins_the_rows_of_a_stand_in_by_comment(tmp_path):
    votes = pd.DataFrame({"comment_id": [7, 3, 7], "text": ["rude", "fine", "rude"], "insult": [4.0, 0.0, 2.0]})
    votes = votes.assign(hate_speech_score=[0.6, 0.5, 0.6], humiliate=3.0, dehumanize=0.0, violence=1.0, genocide=0.0)
    votes = votes.assign(target_race=True, target_race_asian=[True, True, False], target_gender_women=True)
    dataset = registry.create("mhs", DatasetConfig(), tmp_path)
    dataset.folder.mkdir()
    votes.to_parquet(dataset.folder / dataset.downloads[0].file)
    dataset.load()
    assert dataset.posts["text"].tolist() == ["fine", "rude"]
    assert dataset.targets.tolist() == [[0, 0, 1, 0, 0, 0], [1, 0.5, 1, 0, 0, 0]]
    assert dataset.read()["targets"].tolist() == ["", "women"]


def test_civil_comments_reads_the_shards_of_a_stand_in(tmp_path):
    dataset = registry.create("civil_comments", DatasetConfig(split="publisher"), tmp_path)
    dataset.folder.mkdir()
    for download in dataset.downloads:
        shares = dict.fromkeys(dataset.label_columns, np.float32([0, 0])) | {"toxicity": np.float32([0.75, 0.25])}
        pd.DataFrame({"text": ["rude", "fine"], **shares}).to_parquet(dataset.folder / download.file)
    dataset.load()
    assert dataset.summary()["splits"] == {"train": 4, "validation": 2, "test": 2}
    assert dataset.targets[:, 0].tolist() == [0.75, 0.25] * 4


def test_conversations_in_the_publishers_format(tmp_path):
    rows = [
        ("1. a\n2. \tb\n3. \t\tc\n", "1. one\n2. \ttwo, in\n5. two lines\n3. \t\t[deleted]\n", "[2, 9]"),
        ("1. d\n", "1. four\n", "n/a"),
    ]
    (tmp_path / "reddit").mkdir()
    pd.DataFrame(rows, columns=["id", "text", "hate_speech_idx"]).to_csv(
        tmp_path / "reddit" / "reddit.csv", index=False
    )
    assert registry.create("reddit", DatasetConfig(), tmp_path).read().to_numpy().tolist() == [
        ["one", "non-hate", "a", ""],
        ["two, in\n5. two lines", "hate", "a", ""],
        ["[deleted]", "non-hate", "a", "deleted"],
        ["four", "non-hate", "d", ""],
    ]


def test_pubfigs_l_reads_aggregated_labels(tmp_path):
    (tmp_path / "pubfigs_l").mkdir()
    table = pd.DataFrame(
        {"item": CHAT.index, "label": CHAT["verdict"], "text": CHAT["message"], "author": CHAT.index % 30}
    )
    table.to_csv(tmp_path / "pubfigs_l" / "pubfigs_l.csv", index=False)
    dataset = registry.create("pubfigs_l", DatasetConfig(group="author"), tmp_path)
    assert check([dataset])["pubfigs_l"]["labels"] == {"abuse": 45, "hate": 40, "neutral": 70}
    assert dataset.task.problematic == ["abuse", "hate"]


def test_the_list_describes_every_built_in():
    listed = cli("datasets", "list", "--json").json()
    assert {*PUBLISHED, *FURTHER, "pubfigs_l"} <= set(listed)
    assert all(
        entry["citation"] and entry["terms"] and set(entry["problematic"]) <= set(entry["labels"])
        for entry in listed.values()
    )
    assert "stormfront" in cli("datasets", "list").ok().out


def test_the_phrases_need_no_files_and_keep_each_template_in_one_split(tmp_path):
    phrases, again = (registry.create("phrases", DatasetConfig(), tmp_path) for _ in range(2))
    phrases.setup()
    posts = phrases.posts[phrases.posts["dropped"] == ""]
    assert phrases.read().equals(again.read())
    assert phrases.task.labels == ["harmless", "insult", "threat"]
    assert not posts["text"].str.contains("[{}]").any()
    assert posts.groupby("group")["split"].nunique().eq(1).all()
    assert posts.groupby("split")["label"].nunique().eq(3).all()


def test_no_made_up_attack_names_a_real_group():
    words = yaml.safe_load((ROOT / "mtlhate" / "corpora" / "phrases.yaml").read_text())["words"]
    posts = registry.create("phrases", DatasetConfig(), None).read()
    names_a_group = posts["text"].str.contains(rf"\b(?:{'|'.join(words['identity'])})\b", case=False)
    assert set(posts["label"][names_a_group]) == {"identity"}
