import html
import json
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import mtlhate
from mtlhate.config import DatasetConfig
from mtlhate.data import registry
from tests.research.annotation.crowd import AWKWARD, turkle_results
from tests.support import CHAT, cli


@pytest.fixture
def scored(tmp_path):
    """Flagged and harmless posts: 3 and 20, 4 and 2, none and 5."""
    rows = [
        (author, flag)
        for author, *sizes in [("a", 3, 20), ("b", 4, 2), ("c", 0, 5)]
        for flag, size in zip((True, False), sizes, strict=True)
        for _ in range(size)
    ]
    table = pd.DataFrame(rows, columns=["username", "problematic"])
    table.assign(text=CHAT["message"]).to_csv(tmp_path / "scored.csv", index=False)
    return tmp_path / "scored.csv"


def test_all_flagged_posts_and_as_many_harmless_ones_by_author(scored, tmp_path):
    summary = cli("annotate", "select", scored, "-o", tmp_path / "out.csv", "--json").json()
    chosen = pd.read_csv(tmp_path / "out.csv")
    assert chosen.groupby(["username", "problematic"])["selection_chance"].agg(
        ["size", "mean"]
    ).to_numpy().tolist() == [[3, pytest.approx(3 / 20)], [3, 1], [2, 1], [4, 1]]
    assert chosen["text"].tolist() == CHAT["message"][chosen["item"] - 1].tolist()
    assert summary["without_a_chance"] == 5


def test_under_a_budget_the_recorded_chances_are_the_true_ones(scored, tmp_path):
    draws = []
    for seed in range(300):
        mtlhate.select(scored, tmp_path / "out.parquet", budget=5, seed=seed)
        draws.append(pd.read_parquet(tmp_path / "out.parquet"))
    assert {len(draw) for draw in draws} == {5}
    seen = pd.concat(draws).groupby("item")["selection_chance"].agg(["size", "first"])
    assert len(seen) == 29
    np.testing.assert_allclose(seen["size"] / 300, seen["first"], atol=0.09)
    mtlhate.select(scored, tmp_path / "out.parquet", budget=5, seed=299)
    assert pd.read_parquet(tmp_path / "out.parquet").equals(draws[-1])


@pytest.fixture
def batch(tmp_path):
    posts = pd.DataFrame({"text": [*AWKWARD, *CHAT["message"][:10]], "author": "Ombran Council"})
    posts.to_csv(tmp_path / "posts.csv", index=False)
    cli("annotate", "export", tmp_path / "posts.csv", "-o", tmp_path / "batch.csv").ok()
    return tmp_path / "batch.csv"


def test_the_batch_is_inert_ascii_without_authors(batch):
    cells = pd.read_csv(batch, dtype=str, keep_default_na=False)
    assert cells.shape == (2, 20)
    assert batch.read_bytes().isascii()
    assert not re.search(r"[<>$'=@]|Ombran Council", batch.read_text())
    assert set(AWKWARD.values()) < {html.unescape(cell) for cell in cells.to_numpy().ravel()}
    tasks = json.loads(batch.with_name("batch-label-studio.json").read_text())
    assert {task["data"]["item"]: task["data"]["text"] for task in tasks}["3"] == "@user see [link] [link] or [email]"
    choices = ElementTree.parse(batch.with_name("batch-label-studio.xml")).iter("Choice")
    assert [choice.get("value") for choice in choices] == ["neutral", "abuse", "hate"]


def test_the_template_loads_nothing_from_elsewhere(batch):
    assert not re.search(r"src=|href=|https?:", batch.with_suffix(".html").read_text())


def test_empty_posts_are_counted(tmp_path):
    (posts := tmp_path / "posts.csv").write_text("text,problematic\nfool,true\n ,true\n,false\nfine,false\n")
    for command in ("select", "export"):
        assert cli("annotate", command, posts, "-o", tmp_path / "out.csv", "--json").json()["empty"] == 2


def test_turkles_results_come_back_to_their_posts(batch, tmp_path):
    results = turkle_results(
        batch, lambda item: "hate" if item == "2" else "neutral", tmp_path / "results.csv", careless=(), noise=0
    )
    (tmp_path / "blocked.csv").write_text("worker\nA0\n")
    options = ["-o", tmp_path / "out.csv", "--blocklist", tmp_path / "blocked.csv", "--json"]
    metrics = cli("annotate", "aggregate", results, *options).json()
    assert (metrics["left_out"], metrics["before"]["votes"], metrics["after"]["votes"]) == ({}, 8 * 13, 7 * 13)
    labelled = pd.read_csv(tmp_path / "out.csv", index_col="item")
    assert labelled.query("label != 'neutral'")["text"].to_dict() == {2: "'=1+1 ${text_1} {{ x }} & ü"}


def test_results_without_workers_or_without_work_are_refused(batch, tmp_path):
    results = turkle_results(batch, lambda item: "neutral", tmp_path / "results.csv")
    results.write_text(results.read_text().replace('"A0"', '""'))
    assert "Login required" in cli("annotate", "aggregate", results, "-o", tmp_path).error()
    results.write_text(results.read_text().splitlines()[0])
    assert "no finished task" in cli("annotate", "aggregate", results, "-o", tmp_path).error()


def test_mechanical_turks_results_still_open(tmp_path):
    """They have a column for each radio button, and their rows stop short of the last two columns."""
    header = "WorkerId,AssignmentStatus,Input.item_1,Answer.label_1.abuse,Answer.label_1.hate,Approve,Reject"
    (tmp_path / "results.csv").write_text(f"{header}\nA,Submitted,7,false,true\nB,Rejected,7,true,false\n")
    metrics = mtlhate.aggregate(tmp_path / "results.csv", tmp_path / "out.csv")
    assert (metrics["labels"], metrics["left_out"]) == ({"neutral": 0, "abuse": 0, "hate": 1}, {"rejected": 1})


def test_an_output_never_replaces_an_input(batch):
    posts = batch.with_name("posts.csv")
    assert "is an input" in cli("annotate", "export", posts, "-o", posts).error()
    assert "--model" in cli("annotate", "select", posts, "-o", batch).error()


def test_a_files_own_item_ids_are_kept(tmp_path):
    posts = [{"Item": item, "text": f"post {item}", "problematic": True, "user": {"id": 1}} for item in (3, 1, 2)]
    (tmp_path / "posts.json").write_text(json.dumps(posts))
    cli("annotate", "select", tmp_path / "posts.json", "-o", tmp_path / "chosen.csv").ok()
    cli("annotate", "export", tmp_path / "chosen.csv", "-o", tmp_path / "batch.csv").ok()
    tasks = [task["data"] for task in json.loads((tmp_path / "batch-label-studio.json").read_text())]
    assert {task["item"]: task["text"] for task in tasks} == {item: f"post {item}" for item in "123"}


def test_answers_in_one_json_column_train_with_their_own_text(tmp_path):
    answers = json.dumps([{"label_1": {"neutral": False, "abuse": True}}])
    row = {"WorkerId": "A", "AssignmentStatus": "Approved", "Input.item_1": 1, "Input.text_1": "&#64;user fool"}
    pd.DataFrame([row | {"Answer.taskAnswers": answers}]).to_csv(tmp_path / "results.csv", index=False)
    mtlhate.aggregate(tmp_path / "results.csv", tmp_path / "pubfigs_l")
    assert registry.create("pubfigs_l", DatasetConfig(), tmp_path).read().to_numpy().tolist() == [
        ["@user fool", "abuse"]
    ]
