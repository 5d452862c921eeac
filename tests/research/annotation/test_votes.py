import json
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from experiments import careless_workers
from tests.research.annotation.crowd import LABELS
from tests.support import CORPORA, cli, needs_corpora

STRATEGIES = ["HH", "HL", "LH", "LL", "NMV-H", "NMV-L"]
TIES = {  # neutral : abuse : hate
    (4, 2, 2): ["hate", "abuse", "neutral", "neutral", "neutral", "neutral"],
    (3, 2, 3): ["hate", "hate", "hate", "hate", "hate", "neutral"],
    (2, 3, 3): ["hate", "abuse", "hate", "abuse", "hate", "abuse"],
    (4, 4, 0): ["abuse", "abuse", "neutral", "neutral", "abuse", "neutral"],
    (5, 0, 3): ["neutral"] * 6,
}


def write_votes(path, counts, labels=LABELS):
    rows = [(item, f"w{n}", label) for item, own in enumerate(counts) for n, label in enumerate(np.repeat(labels, own))]
    pd.DataFrame(rows, columns=["item", "worker", "label"]).to_csv(path, index=False)
    return path


def aggregate(votes, *options):
    result = cli("annotate", "aggregate", votes, "-o", votes.with_name("out.csv"), "--json", *options)
    return result.json(), pd.read_csv(votes.with_name("out.csv"), dtype={"label": str}), result.err


def test_the_six_strategies_and_their_comparison(tmp_path):
    votes, gold = write_votes(tmp_path / "votes.csv", TIES), ["abuse", "hate", "abuse", "neutral", "neutral"]
    pd.DataFrame({"label": gold}).to_csv(tmp_path / "gold.csv", index_label="item")
    metrics, default, _ = aggregate(votes, "--gold", tmp_path / "gold.csv", "--report", tmp_path / "page.html")
    assert default["label"].tolist() == [labels[1] for labels in TIES.values()]
    for strategy, expected in zip(STRATEGIES, zip(*TIES.values(), strict=True), strict=True):
        assert tuple(aggregate(votes, "--strategy", strategy.lower())[1]["label"]) == expected
        assert metrics["strategies"][strategy]["macro_f1"] == pytest.approx(f1_score(gold, expected, average="macro"))
    assert metrics["before"]["agreement"] == pytest.approx((2 + 3 + 3 + 4 + 5) / 40)
    assert metrics["before"]["binary_agreement"] == pytest.approx((4 + 5 + 6 + 4 + 5) / 40)
    assert "NMV-L" in (tmp_path / "page.html").read_text()


def test_alpha_is_that_of_its_definition(tmp_path):
    counts = np.random.default_rng(0).multinomial(5, [0.6, 0.3, 0.1], 40) * np.resize([[1, 1, 1], [1, 0, 2]], (40, 3))
    counts = counts[counts.sum(1) > 1]
    sizes, totals = counts.sum(1), counts.sum(0)
    observed = ((sizes**2 - (counts**2).sum(1)) / (sizes - 1)).sum()
    expected = (totals.sum() ** 2 - (totals**2).sum()) / (totals.sum() - 1)
    assert aggregate(write_votes(tmp_path / "v.csv", counts))[0]["before"]["alpha"] == pytest.approx(
        1 - observed / expected
    )


def test_other_labels_with_two_harmless_ones(tmp_path):
    (tmp_path / "scheme.yaml").write_text("labels: {1: fine, 0: unclear, -1: mild, -2: strong}\nharmless: 2")
    votes = write_votes(tmp_path / "votes.csv", [(2, 2, 3, 0), (1, 1, 0, 2)], ["1", "0", "-1", "-2"])
    assert aggregate(votes, "--labels", tmp_path / "scheme.yaml")[1]["label"].tolist() == ["1", "-2"]
    assert aggregate(votes, "--labels=1,0,-1,-2")[1]["label"].tolist() == ["-1", "-2"]


def test_an_unknown_label_and_a_second_vote_are_named(tmp_path):
    (votes := tmp_path / "votes.csv").write_text(
        "Item;Worker;Label\n7;ann;Neutral \n7.0; ann;hate\n７;ann;hate\n7;bo;\n"
    )
    metrics, table, err = aggregate(votes)
    assert (table["label"].tolist(), metrics["left_out"]) == (["neutral"], {"no answer": 1, "second vote": 2})
    assert "'ann' on '7'" in err
    votes.write_text("item,worker,label\n7,ann,neutral\n8,bo,haet\n")
    assert (
        "worker 'bo' on item '8': unknown label 'haet'" in cli("annotate", "aggregate", votes, "-o", tmp_path).error()
    )


def test_a_blocklist_changes_labels_and_agreement(tmp_path):
    votes = write_votes(tmp_path / "votes.csv", [(2, 0, 1), (0, 3, 0), (1, 0, 0)])
    (tmp_path / "blocked.csv").write_text("worker,blocked\nw0,true\nw1,TRUE\nw2,false\n")
    metrics, table, err = aggregate(votes, "--blocklist", tmp_path / "blocked.csv")
    assert table["label"].tolist() == ["hate", "abuse"]
    assert (metrics["before"]["agreement"], metrics["after"]["agreement"]) == (pytest.approx(5 / 6), None)
    assert "1 items had only blocked workers" in err


def test_items_with_one_vote_have_no_agreement(tmp_path):
    several = [(2, 1, 0), (0, 1, 1), (1, 0, 2)]
    expected, _, _ = aggregate(write_votes(tmp_path / "votes.csv", several))
    metrics, table, err = aggregate(write_votes(tmp_path / "votes.csv", [*several, (1, 0, 0), (0, 0, 1)]))
    assert metrics["before"] == expected["before"] | {"items": 5, "votes": 10, "items_with_one_vote": 2}
    assert table["agreement"].isna().tolist() == [False, False, False, True, True]
    assert "2 of 5 items have only one vote" in err


def test_with_one_vote_an_item_nothing_is_measured(tmp_path):
    rows = [(item, f"w{item % 2}", LABELS[item // 20]) for item in range(60)]
    pd.DataFrame(rows, columns=["item", "worker", "label"]).to_csv(votes := tmp_path / "votes.csv", index=False)
    metrics, table, _ = aggregate(votes, "--report", tmp_path / "page.html")
    assert [metrics["before"][key] for key in ("agreement", "binary_agreement", "alpha")] == [None] * 3
    assert table["label"].tolist() == [label for *_, label in rows]
    assert "No item has more than one vote" in (tmp_path / "page.html").read_text()
    assert "1.000" not in cli("annotate", "aggregate", votes, "-o", tmp_path).ok().out

    review = cli("annotate", "workers", votes, "-o", tmp_path, "--json")
    assert review.json()["not_judged"] == 2
    assert "nothing to judge a worker by" in review.err
    assert pd.read_csv(tmp_path / "workers.csv")[["agreement", "alpha", "careless_log_odds"]].isna().all(axis=None)


def test_a_worker_who_shares_few_items_is_not_judged(tmp_path):
    rows = [(item, worker, LABELS[item % 5 // 2]) for worker in "abc" for item in range(30)]
    rows += [(item, "apart", "hate") for item in range(25, 60)]
    pd.DataFrame(rows, columns=["item", "worker", "label"]).to_csv(tmp_path / "votes.csv", index=False)
    review = cli("annotate", "workers", tmp_path / "votes.csv", "-o", tmp_path, "--json")
    assert review.json()["blocked"] == {}
    assert "1 of 4 workers cannot be judged" in review.err


def test_a_label_studio_export(tmp_path):
    def vote(worker, label, cancelled=False):
        result = [{"from_name": "label", "type": "choices", "value": {"choices": [label]}}]
        return {"completed_by": worker, "was_cancelled": cancelled, "result": [] if cancelled else result}

    tasks = [
        {"id": 1, "data": {"item": "a", "text": "one"}, "annotations": [vote(1, "hate"), vote({"id": 2}, "hate")]},
        {"id": 2, "data": {"item": "b", "text": "two"}, "annotations": [vote(1, "", True), vote(2, "abuse")]},
        {"id": 3, "data": {"item": "c", "text": "three"}, "annotations": []},
    ]
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    metrics, table, _ = aggregate(tmp_path / "export.json")
    assert table[["item", "label", "votes", "text"]].to_numpy().tolist() == [
        ["a", "hate", 2, "one"],
        ["b", "abuse", 1, "two"],
    ]
    assert metrics["left_out"] == {"skipped": 1}


def test_a_missing_extra_gives_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "krippendorff", None)
    votes = write_votes(tmp_path / "votes.csv", TIES)
    assert "pip install '.[annotation]'" in cli("annotate", "workers", votes, "-o", tmp_path).error()
    metrics, _, err = aggregate(votes)
    assert metrics["before"]["alpha"] is None
    assert "pip install '.[annotation]'" in err


@pytest.mark.parametrize("seed", range(3))
def test_careless_workers_are_found_where_hate_is_rare(tmp_path, seed):
    rng = np.random.default_rng(seed)
    truth = rng.choice(LABELS, 400, p=[0.85, 0.1, 0.05])
    answers = {f"good {n}": np.where(rng.random(400) < 0.1 * n, rng.choice(LABELS, 400), truth) for n in range(5)}
    answers["strict"] = np.where((truth == "neutral") & (rng.random(400) < 0.25), "abuse", truth)
    answers["brief"] = ["neutral"] * 12
    answers |= {"lazy": ["neutral"] * 400, "dice": rng.choice(LABELS, 60), "swing": ["neutral", "hate"] * 15}
    votes = [(item, worker, label) for worker, own in answers.items() for item, label in enumerate(own)]
    pd.DataFrame(votes, columns=["item", "worker", "label"]).to_csv(tmp_path / "votes.csv", index=False)
    summary = cli("annotate", "workers", tmp_path / "votes.csv", "-o", tmp_path / "workers.csv", "--json").json()
    assert summary["blocked"] == {
        "lazy": "always answers neutral",
        "dice": "answers do not follow the posts",
        "swing": "alternates between labels",
    }
    assert pd.read_csv(tmp_path / "workers-redo.csv")["item"].tolist() == list(range(30))
    best = pd.read_csv(tmp_path / "workers.csv", index_col="worker").loc["good 0"]
    assert best["share_hate"] == pytest.approx(Counter(truth)["hate"] / 400)
    assert 0.75 < best["alpha"] <= best["agreement"]


@needs_corpora
def test_careless_workers_are_found_among_real_ones():
    metrics = careless_workers.measure(*careless_workers.md_agreement(CORPORA, "train"), range(1))
    assert min(metrics["precision"], metrics["recall"]) > 0.8
