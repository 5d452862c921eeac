import html
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import mtlhate
from mtlhate.config import DatasetConfig
from mtlhate.data import registry
from tests.research.annotation.crowd import mturk_results
from tests.support import CHAT, cli

MARKUP = '<script>document.title="ran"</script><b>bold</b> "q" 😀'
AWKWARD = {
    MARKUP: MARKUP,
    "=1+1 ${text_1} {{ x }} &amp; ü": "=1+1 ${text_1} {{ x }} & ü",
    "'@someone see https://example.org/a, bit.ly/x or a.b@example.org": "@user see [link] [link] or [email]",
}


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
    facts = cli("annotate", "select", scored, "-o", tmp_path / "out.csv", "--json").json()
    chosen = pd.read_csv(tmp_path / "out.csv")
    assert chosen.groupby(["username", "problematic"])["selection_chance"].agg(
        ["size", "mean"]
    ).to_numpy().tolist() == [[3, pytest.approx(3 / 20)], [3, 1], [2, 1], [4, 1]]
    assert chosen["text"].tolist() == CHAT["message"][chosen["item"] - 1].tolist()
    assert facts["without_a_chance"] == 5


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


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no Chromium")
def test_in_a_browser_posts_stay_text_and_every_answer_is_required(tmp_path):
    pd.DataFrame({"text": list(AWKWARD)}).to_csv(tmp_path / "posts.csv", index=False)
    cli("annotate", "export", tmp_path / "posts.csv", "-o", tmp_path / "tasks").ok()
    page = (tmp_path / "tasks" / "mturk.html").read_text().split("\n", 1)[1]  # without Amazon's script
    for name, cell in pd.read_csv(tmp_path / "tasks" / "mturk.csv", dtype=str, keep_default_na=False).iloc[0].items():
        page = page.replace(f"${{{name}}}", cell)
    probe = """<script>document.title += JSON.stringify([...document.querySelectorAll("fieldset")].map(
        set => [set.querySelector(".post").textContent, set.querySelector("input").validity.valueMissing]))</script>"""
    (tmp_path / "filled.html").write_text(f'<meta charset="utf-8">{page}{probe}')
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server", f"--user-data-dir={tmp_path}/profile"]
    command = ["chromium", "--headless", "--no-sandbox", *offline, "--dump-dom", tmp_path / "filled.html"]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    found = json.loads(html.unescape(re.search("<title>(.*)</title>", shown)[1]))
    assert dict(found) == dict.fromkeys(AWKWARD.values(), True)


def test_mturks_results_come_back_to_their_posts(batch, tmp_path):
    results = mturk_results(
        batch, lambda item: "hate" if item == "2" else "neutral", tmp_path / "results.csv", careless=(), noise=0
    )
    results.write_text(results.read_text().replace("A0,Submitted", "A0,Rejected"))
    facts = cli("annotate", "aggregate", results, "-o", tmp_path / "out.csv", "--json").json()
    assert (facts["left_out"], facts["before"]["votes"]) == ({"rejected": 13}, 7 * 13)
    labelled = pd.read_csv(tmp_path / "out.csv", index_col="item")
    assert labelled.query("label != 'neutral'")["text"].to_dict() == {2: "'=1+1 ${text_1} {{ x }} & ü"}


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
