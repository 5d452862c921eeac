import itertools
import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtlhate.config import ModelConfig
from mtlhate.data.cache import TokenCache
from mtlhate.data.cleaning import CLEANINGS, Cleaner, fingerprint
from mtlhate.data.copies import hash64
from mtlhate.model.pretrained import load_pretrained
from tests.support import DEMO, Process, assert_same_run, cli, metrics, write_config


def tokenizer(encoder, **options):
    return load_pretrained(ModelConfig(str(encoder), **options))[1]


@pytest.mark.parametrize(
    ("raw", "light", "paper"),
    [
        ("So  RUDE!!!\n@Tiv_7 👍🏽 https://t.co/x", "So RUDE!!! @user 👍🏽 http", "so rude ! @ tiv _ 7"),
        ("Tea &amp; cake &#127801;", "Tea & cake 🌹", "tea & cake"),
        ("RT", "RT", ""),
        ("𝐁𝐨𝐥𝐝 me@home d@ft", "Bold me@home d@ft", "bold me @ home d @ ft"),
        ("Καλημέρα صباح नमस्ते æøå", "Καλημέρα صباح नमस्ते æøå", "καλημέρα صباح नमस्ते æøå"),
    ],
)
def test_the_two_cleanings(raw, light, paper):
    assert [Cleaner(CLEANINGS[name])(raw) for name in ("light", "paper")] == [light, paper]


def test_the_keys_that_saved_models_hold_do_not_change():
    assert fingerprint("RT @a: Good  day, all! https://t.co/x") == "gooddayall"
    assert hash64("gooddayall") == 13170040890596605593


def test_emoji_reach_an_encoder_whose_vocabulary_lacks_them(encoder):
    assert tokenizer(encoder).clean("You🌹\ufe0f 💩") == "You rose pile of poo"


def test_special_tokens_in_a_post_are_plain_text(encoder):
    ids, _ = tokenizer(encoder).encode(["a [SEP] b [CLS] [PAD]"])
    assert not {0, 2, 3} & set(ids)


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(length=st.integers(1, 300))
def test_windows_cover_a_post_and_overlap(windowed, length):
    windows = windowed.windows(np.arange(length) + 10)
    assert all(len(window) == min(length + 2, 16) and (window[0], window[-1]) == (2, 3) for window in windows)
    assert set(np.concatenate([window[1:-1] for window in windows])) == set(range(10, length + 10))
    assert all(len(set(a[1:-1]) & set(b)) >= 3 for a, b in itertools.pairwise(windows))


@pytest.fixture(scope="module")
def windowed(encoder):
    return tokenizer(encoder, window=16, by_sentence=False)


@pytest.fixture(scope="module")
def by_sentence(encoder):
    return tokenizer(encoder, window=26)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(lengths=st.lists(st.integers(1, 40), min_size=1, max_size=8))
def test_a_long_post_is_read_sentence_by_sentence_and_no_token_is_lost(by_sentence, lengths):
    words, (stop,) = itertools.count(1000), by_sentence(["."])[0]
    sentences = [[*itertools.islice(words, length), stop] for length in lengths]
    post = [*itertools.chain(*sentences)]
    runs = [window[1:-1].tolist() for window in by_sentence.windows(np.array(post))]
    assert set(itertools.chain(*runs)) == set(post)
    assert max(map(len, runs)) <= 24
    if len(post) <= 24:
        assert runs == [post]
    else:
        assert all(sentence in runs for sentence in sentences if 6 <= len(sentence) <= 24)


def test_the_cache_is_keyed_on_content_cleaning_and_tokenizer(encoder, tmp_path):
    light, texts = tokenizer(encoder), pd.Series(["You fool!!", "a b"])
    other = type(light)(light.definition.replace('"lowercase":true', '"lowercase":false'), light.clean.rules, 48)
    cases = [
        (texts, light),
        (pd.Series(["You fool!", "!a b"]), light),
        (texts, tokenizer(encoder, cleaning="paper")),
        (texts, other),
    ]
    for case, (column, reader) in enumerate(cases * 2, 1):
        cached = TokenCache(column, reader, tmp_path, "")
        assert cached[0].tolist() == reader.encode([reader.clean(column[0])])[0].tolist()
        assert len(list(tmp_path.glob("*.arrow"))) == min(case, 4)


def test_an_edit_that_keeps_size_and_time_is_seen(encoder, tmp_path):
    file = tmp_path / "forum.csv"
    file.write_text("post,label\n" + "".join(f"post {n},{'hate' if n % 2 else 'none'}\n" for n in range(10, 40)))
    config, stamp = write_config(tmp_path, encoder), file.stat().st_mtime_ns
    for output, dropped in (("a", {}), ("b", {"duplicate": 1})):
        cli("train", config, f"datasets.forum.path={file}", f"output={tmp_path / output}", "trainer.max_steps=1").ok()
        assert metrics(tmp_path / output)["data"]["forum"]["dropped"] == dropped
        file.write_text(file.read_text().replace("post 12", "post 10"))
        os.utime(file, ns=(stamp, stamp))


def test_worker_processes_write_the_same_cache_as_one(encoder, tmp_path, monkeypatch):
    texts, loaded = pd.read_csv(DEMO / "chat.csv")["message"], tokenizer(encoder)
    monkeypatch.setattr("mtlhate.data.cache.CHUNK", 16)
    TokenCache(texts, loaded, tmp_path / "one", "chat")
    monkeypatch.setattr("mtlhate.data.cache.POSTS_PER_WORKER", 32)
    monkeypatch.setattr("mtlhate.data.cache.usable_cores", lambda: 3)
    forks = []
    monkeypatch.setattr(os, "fork", lambda fork=os.fork: forks.append(1) or fork())
    TokenCache(texts, loaded, tmp_path / "three", "chat")
    assert len(forks) == 3
    one, three = (next((tmp_path / name).glob("*.arrow")).read_bytes() for name in ("one", "three"))
    assert one == three


def test_two_jobs_share_a_cache(encoder, tmp_path):
    config = write_config(tmp_path, encoder, cache_dir=str(tmp_path / "cache"))
    for job in [Process(tmp_path, "train", config, f"output={tmp_path / name}") for name in "ab"]:
        job.wait().ok()
    assert_same_run(tmp_path / "a", tmp_path / "b")
    assert len(list((tmp_path / "cache").glob("*.arrow"))) == len(list(DEMO.glob("*.csv")))


@pytest.mark.parametrize("ending", [" ❤\ufe0f", "🤦\u200d♂\ufe0f!", " 👍🏽", " 🇩🇰", "...", " \u200b"])
def test_emoji_and_punctuation_do_not_make_another_post(ending):
    assert fingerprint("You fool" + ending) == fingerprint("you fool")


def test_a_stack_of_accents_is_cut_before_it_is_normalised():
    assert len(Cleaner(CLEANINGS["light"])("x" + "\u0301\u0316" * 40_000)) == 31
