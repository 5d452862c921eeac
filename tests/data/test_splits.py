from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mtlhate import ParallelHeads
from mtlhate.config import DatasetConfig
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.schedule import Sampler, Schedule, passes, share_in_turn
from mtlhate.errors import DataError
from tests.support import check


class Given(DatasetModule):
    problematic = ("bad",)

    def __init__(self, name, table, **settings):
        super().__init__(name, DatasetConfig(**settings), Path())
        self.table = table

    def read(self):
        return self.table


def split(*datasets, seed=0):
    """The rows in use, with the columns that they came with."""
    check(datasets, seed=seed)
    tables = [d.table.assign(side=d.posts["split"].to_numpy())[(d.posts["dropped"] == "").to_numpy()] for d in datasets]
    return pd.concat(tables)


def posts(count, first=0):
    numbers = np.arange(first, first + count)
    return pd.DataFrame(
        {"text": [f"post {n}" for n in numbers], "label": np.where(numbers % 5, "fine", "bad"), "n": numbers}
    )


def test_splits_are_stratified_seeded_and_blind_to_order():
    rows = split(Given("a", posts(1000)))
    assert pd.crosstab(rows["label"], rows["side"]).to_numpy().tolist() == [[160, 20, 20], [640, 80, 80]]
    assert split(Given("a", posts(1000)[::-1])).sort_values("n")["side"].tolist() == rows["side"].tolist()
    assert 0.25 < (split(Given("a", posts(1000)), seed=1)["side"] != rows["side"]).mean() < 0.45


@pytest.mark.parametrize("seed", range(8))
def test_no_post_lies_on_two_sides_and_every_row_is_counted(seed):
    random = np.random.default_rng(seed)
    datasets = []
    for name in "abc":
        table = posts(400, first=random.integers(200)).sample(500, replace=True, random_state=random)
        disguises = random.choice(["{}", "{}!", "RT @a: {}", "{} https://t.co/x"], len(table))
        table["text"] = [form.format(text) for form, text in zip(disguises, table["text"], strict=True)]
        table["label"] = np.where(random.random(len(table)) < 0.1, "bad", table["label"])
        table["author"] = random.integers(60, size=len(table))
        datasets.append(Given(name, table, group="author" if name == "c" else None))
    assert split(*datasets, seed=seed).groupby("n")["side"].nunique().max() == 1
    for summary in (dataset.summary() for dataset in datasets):
        assert sum(summary["splits"].values()) + sum(summary["dropped"].values()) == summary["rows_read"] == 500


@pytest.mark.parametrize("seed", range(8))
def test_no_group_crosses_a_split(seed):
    authors = np.random.default_rng(seed).zipf(1.3, 2000) % 300
    rows = split(Given("a", posts(2000).assign(author=authors), group="author"), seed=seed)
    assert rows.groupby("author")["side"].nunique().max() == 1
    assert len(rows) == 2000
    np.testing.assert_allclose(rows["side"].value_counts(normalize=True).sort_index(), [0.8, 0.1, 0.1], atol=0.05)


def test_every_dropped_row_has_its_reason():
    extra = [("", "bad"), (" ", "fine"), ("x", ""), ("y", "skip"), ("tie", "bad"), ("tie", "fine")]
    extra += [("most", "bad"), ("most", "fine"), ("most", "fine")]
    dataset = Given("a", pd.concat([posts(50), pd.DataFrame(extra, columns=["text", "label"])]), labels={"skip": None})
    rows = split(dataset)
    expected = {"empty": 2, "no label": 1, "label left out": 1, "conflicting labels": 3, "duplicate": 1}
    assert dataset.summary()["dropped"] == expected
    assert rows.loc[rows["text"] == "most", "label"].tolist() == ["fine"]


def test_a_given_test_split_stays_whole_and_validation_comes_out_of_training():
    table = pd.concat(
        [posts(100).assign(part="Train"), posts(20, 90).assign(part="test"), posts(1, 95).assign(part="test")]
    )
    dataset = Given("a", table, split="part")
    rows = split(dataset)
    assert sorted(rows.loc[rows["side"] == 2, "n"]) == sorted([*range(90, 110), 95])
    assert dataset.summary()["dropped"] == {"in a held-out split": 10}
    assert 8 <= dataset.summary()["splits"]["validation"] <= 11


def test_three_posts_of_a_class_are_enough_and_two_are_a_clear_error():
    rows = split(Given("a", posts(15)))
    assert sorted(rows.loc[rows["label"] == "bad", "side"]) == [0, 1, 2]
    with pytest.raises(DataError, match="'bad' is too rare to split"):
        split(Given("a", posts(10)))


def eight_corpora(steps):
    rng = np.random.default_rng(0)
    sizes = [19_700, 12_800, 11_000, 21_000, 1_200, 5_500, 8_600, 10_100]
    lengths = {
        index: np.minimum(rng.lognormal(2.9 + index / 10, 0.7, size), 510).astype(int) + 2
        for index, size in enumerate(sizes)
    }
    rows = {index: np.arange(size) for index, size in enumerate(sizes)}
    return Schedule(lambda epoch: Sampler()(rows, {}, epoch, np.random.default_rng(epoch)), steps), lengths


@pytest.mark.parametrize("share", [share_in_turn, ParallelHeads().share])
@pytest.mark.parametrize("ranks", [1, 3])
def test_an_epoch_holds_each_row_once_on_any_number_of_ranks(ranks, share):
    schedule, lengths = eight_corpora(steps=37)
    epochs = [
        [share(schedule[step], lengths, rank, ranks) for step in range(first, first + 37) for rank in range(ranks)]
        for first in (0, 37)
    ]
    for name in lengths:
        first, second = (np.concatenate([part[name] for part in epoch]) for epoch in epochs)
        assert np.array_equal(np.sort(first), np.arange(len(lengths[name])))
        assert np.array_equal(np.sort(second), np.sort(first))
        assert not np.array_equal(first, second)


@pytest.mark.parametrize("ranks", [2, 3, 8])
def test_parallel_heads_gives_ranks_equal_tokens_at_the_papers_batch_size(ranks):
    schedule, lengths = eight_corpora(steps=42)
    for step in range(42):
        parts = [ParallelHeads().share(schedule[step], lengths, rank, ranks) for rank in range(ranks)]
        tokens = [sum(lengths[name][rows].sum() for name, rows in part.items()) for part in parts]
        assert max(tokens) <= 1.05 * min(tokens)
        datasets = np.concatenate([np.repeat(list(part), [len(rows) for rows in part.values()]) for part in parts])
        assert (np.diff(datasets) >= 0).all()


@pytest.mark.parametrize("seed", range(5))
def test_passes_cover_a_step_within_the_budget(seed):
    lengths = np.random.default_rng(seed).integers(1, 100, 50)
    parts = [lengths[part] for part in passes(lengths, 300)]
    assert np.array_equal(np.concatenate(parts), lengths)
    assert max(part.sum() for part in parts) <= 300 + 100


def test_the_settings_group_beats_a_column_called_group():
    table = posts(400).assign(author=np.arange(400) // 10, group=np.arange(400))
    split(dataset := Given("a", table, group="author"))
    assert dataset.posts.groupby(table["author"])["split"].nunique().max() == 1
