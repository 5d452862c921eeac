import pandas as pd
import pytest

import mtlhate
from mtlhate.data.cache import identities
from mtlhate.data.cleaning import Cleaner
from mtlhate.data.copies import is_among, link_cut_posts, traces
from tests.support import DATASETS, FORUM, metrics, write_config

POST = "The council has moved the Saturday market to the square behind the old station, and nobody was asked about it"
COPIES = [
    f"RT @someone: {POST[:80]}…",
    f"RT @someone: {POST[:66]}...",
    f"!!! RT @one: RT @two: {POST[:91]}&#8230;",
    f"RT @someone: {POST} http://t.…",
    f"{POST[:70]}… https://t.co/a1B2",
    f"{POST} via @someone",
    f"{POST} (h/t @someone) bit.ly/a1B2",
    f"youtu.be/a1-B2 {POST} t.co/a1B2",
]
OTHERS = [f"{POST[:70]} new bridge", f"{POST} via the paper", f"{POST[:70]} and then...", f"RT @a: A new post. {POST}…"]


def hashed(*texts, key_version=2):
    return identities(pd.Series(texts), Cleaner([], key_version))


@pytest.mark.parametrize("other", COPIES + OTHERS)
def test_a_copy_is_known_whichever_of_the_two_came_first(other):
    whole, second = hashed(POST), hashed(other)
    found = [is_among(second, traces(whole))[0], is_among(whole, traces(second))[0]]
    link_cut_posts([whole, second])
    assert [*found, whole["key"][0] == second["key"][0]] == [other in COPIES] * 3


def test_the_hashes_that_saved_models_hold_stay_as_they_are():
    assert hashed(POST, COPIES[0], COPIES[5], key_version=1)["key"].nunique() == 3
    assert hashed(f"{POST} via @a")[["key", "opening"]].to_numpy().tolist() == [
        [15391707337313866078, 8925825847611371742]
    ]


@pytest.mark.parametrize(("recipe", "links_copies"), [("default", True), ("plain", False)])
def test_only_the_default_recipe_keeps_cut_retweets_on_the_side_of_their_posts(tmp_path, encoder, recipe, links_copies):
    posts = FORUM.assign(post=FORUM["post"] + " That is what I said at the meeting, and I will say it again.")
    retweets = posts.assign(post="RT @a: " + posts["post"].str[:-12] + "…")
    for name, table in {"posts": posts, "retweets": retweets}.items():
        table.to_csv(tmp_path / f"{name}.csv")
    datasets = {"forum": DATASETS["forum"] | {"path": str(tmp_path / "posts.csv")}}
    mtlhate.train(write_config(tmp_path, encoder, datasets=datasets, recipe=recipe, trainer={"max_epochs": 1}))
    test = metrics(tmp_path / "run")["test"]["forum"]
    unseen = mtlhate.evaluate(tmp_path / "run", tmp_path / "retweets.csv")["posts"]
    assert unseen <= test["posts"] if links_copies else unseen == len(retweets)

    datasets["retweets"] = datasets["forum"] | {"path": str(tmp_path / "retweets.csv")}
    data = mtlhate.MultiTaskDataModule.from_config(write_config(tmp_path, encoder, datasets=datasets, recipe=recipe))
    data.split()
    first, second = (dataset.posts.query("dropped == ''")["split"] for dataset in data.datasets.values())
    assert (first - second).dropna().eq(0).all() == links_copies
