from collections import Counter
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binomtest

from mtlhate import Detector, MtlhateError, score_file
from mtlhate.model.fast.frozen import FrozenEncoder
from mtlhate.research.analysis.dates import months
from mtlhate.research.analysis.embeddings import hopkins
from mtlhate.research.analysis.posts import read_posts, verdicts
from mtlhate.research.analysis.pseudonyms import NameFilter
from mtlhate.research.analysis.rates import rates
from mtlhate.research.analysis.terms import ruzicka, words_of
from mtlhate.research.analysis.topics import in_topics, load_topics
from mtlhate.tables import Table
from tests.support import FORUM, cli


@pytest.mark.parametrize("dimensions", [2, 20, 384])
def test_hopkins_tells_uniform_from_clustered_points(dimensions):
    rng = np.random.default_rng(0)
    assert hopkins(rng.random((600, dimensions)), rng) == pytest.approx(0.5, abs=0.03)
    clustered = rng.random((4, dimensions)).repeat(150, 0) + rng.normal(0, 0.005, (600, dimensions))
    assert hopkins(clustered, rng) > 0.95


def test_names_go_from_posts_but_common_words_stay(run):
    authors = pd.Series(["Ombran Herald", "liars", "@quillmaster"])
    names = NameFilter(authors, Detector.load(run).model.tokenizer)
    post = ["ombran", "herald", "liars", "quillmaster"]
    assert [names.remove(post, author) for author in authors[:2]] == [["liars"], ["ombran", "herald"]]


def test_ruzicka_by_hand():
    table = ruzicka({"a": Counter(x=3, y=1), "b": Counter(x=10, z=10), "c": Counter(w=1)})
    np.testing.assert_allclose(table, [[1, 0.5 / 1.5, 0], [0.5 / 1.5, 1, 0], [0, 0, 1]])


@pytest.mark.parametrize(("flagged", "total"), [(0, 7), (3, 40), (5, 5)])
def test_intervals_are_wilsons(flagged, total):
    posts = pd.DataFrame({"flagged": np.arange(total) < flagged, "label": "x"})
    row = rates(posts, posts["label"]).iloc[0]
    assert (row["low"], row["high"]) == pytest.approx(
        binomtest(flagged, total).proportion_ci(method="wilson"), abs=1e-6
    )


def test_topics_match_whole_words_and_phrases(tmp_path):
    (tmp_path / "topics.yaml").write_text("topics: {travel: [Bus, night train]}")
    posts = pd.Series(["The #BUS's late", "busy", "a night, train!", "@bus https://bus.example/bus"])
    found = in_topics(posts.map(lambda post: " ".join(words_of(post))), load_topics(tmp_path / "topics.yaml"))
    assert found["travel"].tolist() == [True, False, True, False]


@pytest.mark.parametrize(
    ("dates", "form"),
    [
        (["2019-03-14 22:40:00", "2019-04-02T01:00:00Z", ""], None),
        (["3/14/19 16:50", "4/2/19 1:00", ""], None),
        (["14.03.2019", "02.04.2019", ""], None),
        (["1552603200", "1554166800000", "N/A"], None),
        (["Thu Mar 14 20:19:24 +0000 2019", "Tue Apr 02 20:19:24 +0000 2019", ""], None),
        (["1 Mar 2019", "2 Apr 2019", ""], "%d %b %Y"),
    ],
)
def test_months(dates, form):
    assert months(pd.Series(dates), form, Path("f")).tolist() == ["2019-03", "2019-04", "(unknown)"]


@pytest.mark.parametrize(
    "dates", [["3/4/19", "4/2/19"], ["3/14/19", "14/3/19"], ["2019-03-01", "soon"], ["20-03-27", "21-09-13"]]
)
def test_doubtful_dates_are_not_guessed(dates):
    with pytest.raises(MtlhateError, match="--date-format"):
        months(pd.Series(dates), None, Path("f"))


@pytest.mark.parametrize("post", [FORUM["post"][0], "liars", "", " ".join(FORUM["post"][:40])], ids=len)
def test_contributions_add_up_to_the_score(run, post):
    detector = Detector.load(run)
    scored = detector.predict([post or "x"], heads=True).iloc[0]
    for head, column in ((None, "problematic_score"), ("forum", "forum_p_hate")):
        explained = detector.explain(post, head=head, evaluations=100)
        assert " ".join(explained["word"]) == post
        if post:
            assert expit(explained.attrs["base"] + explained["contribution"].sum()) == pytest.approx(
                scored[column], abs=1e-4
            )


def test_two_words_get_their_shapley_values(run):
    found = cli("explain", run, "Zorblins liars", "--json").json()
    scores = Detector.load(run).predict(["Zorblins", "liars", "Zorblins liars"])["problematic_score"]
    first, second, both = np.log(scores / (1 - scores))
    expected = (first - found["base"] + both - second) / 2
    assert found["words"][0] == {"word": "Zorblins", "contribution": pytest.approx(expected, abs=1e-4)}


@pytest.mark.parametrize(("verdict", "scored_again"), [("joint", 0), ("mean", 1)])
def test_a_file_is_scored_again_only_if_another_model_scored_it(run, tmp_path, monkeypatch, verdict, scored_again):
    pd.DataFrame({"id": range(5), "text": ["", "@a you fool", "=1", "καλημέρα", "Hello."]}).to_csv(tmp_path / "in.csv")
    score_file(Detector.load(run, verdict=verdict), tmp_path / "in.csv", tmp_path / "scored.csv")
    columns = dict.fromkeys(["author", "group", "date"])
    detector, posts = Detector.load(run), read_posts(Table(tmp_path / "scored.csv", ["text"]), columns, None)
    expected = detector.predict(posts["text"])
    monkeypatch.setattr(detector, "predict", Mock(wraps=detector.predict))
    pd.testing.assert_frame_equal(verdicts(detector, posts), expected)
    assert detector.predict.call_count == scored_again


def test_a_file_is_not_scored_again_for_another_precisions_rounding(run, monkeypatch):
    detector, texts = Detector.load(run, precision="fp32"), FORUM["post"]
    rounded = Detector.load(run, precision="fp32")
    rounded._encode = FrozenEncoder(rounded.model.encoder, "bf16")  # also on a CPU that only emulates it
    stored = rounded.predict(texts)["problematic_score"]
    assert not np.allclose(stored, detector.predict(texts)["problematic_score"], rtol=1e-4, atol=0)
    monkeypatch.setattr(detector, "predict", Mock(side_effect=AssertionError("scored again")))
    assert verdicts(detector, pd.DataFrame({"text": texts, "score": stored}))["problematic_score"].equals(stored)
