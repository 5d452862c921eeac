"""A word keeps its place in the post as it was written, whatever cleaning and windows do to the text around it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtlhate.config import ModelConfig
from mtlhate.data.cleaning import CLEANINGS, NAME_EMOJI, Cleaner
from mtlhate.data.disguises import DISGUISES
from mtlhate.data.located import LocatedPost
from mtlhate.data.tokenizer import Tokenizer
from mtlhate.tasks.spans import marked_spans
from tests.support import make_decoder

NOISE = [
    *("the bus was late.", "Again!!!", "@someone_42", "https://example.org/fool", "www.example.org", "R&D", "rt"),
    *("&amp;", "&#128514;", "&amp;lt;", "\t\n  ", "\u2800", "\u200b", "\x1c", "ﬁne", "nai\u0308ve", "İΣ", "ㄱㅏ", "½"),
    *("\N{ROSE}", "\N{THUMBS UP SIGN}\U0001f3fd", "h3ll0", "[SEP]", "漢字", "é" + "\u0301" * 40),
]
PLAIN = ["fool", "FOOL", "ｆｏｏｌ", "f&#111;ol", "foo&#108;", "𝐟𝐨𝐨𝐥"]
DISGUISED = ["f00l", "f.o.o.l", "f o o l", "fo\u200bol", "fооl"]
CLEANERS = [Cleaner(rules + NAME_EMOJI) for rules in CLEANINGS.values()]
repeatable = settings(max_examples=150, derandomize=True, deadline=None, database=None)


@repeatable
@given(st.lists(st.sampled_from([*NOISE, *PLAIN, *DISGUISED, " "]) | st.text(max_size=4)).map("".join), st.integers(0))
def test_a_trace_ends_with_the_cleaned_text_and_keeps_its_order(text, seed):
    rng = np.random.default_rng(seed)
    disguised = list(DISGUISES.values())[seed % len(DISGUISES)](f"you are all fools {text}", rng)
    for clean in CLEANERS:
        for post in (text, disguised):
            trace = clean.trace(post)
            assert trace.text == clean(post)
            assert len(trace.sources) == len(trace.text)
            assert (np.diff(trace.sources, axis=0) >= 0).all()
            assert ((trace.sources >= 0) & (trace.sources <= len(post))).all()


@pytest.fixture(scope="module", params=["robust", "light", "paper", "overlapping", "bytes"])
def tokenizer(request, encoder, tmp_path_factory):
    folder = make_decoder(tmp_path_factory.mktemp("decoder")) if request.param == "bytes" else encoder
    cleaning = request.param if request.param in CLEANINGS else "robust"
    model = ModelConfig(str(folder), cleaning, window=16, by_sentence=request.param != "overlapping")
    return Tokenizer.from_pretrained(model)


@settings(repeatable, max_examples=40)
@given(data=st.data())
def test_marked_words_become_their_tokens_and_come_back_in_their_places(tokenizer, data):
    respells = any(rule["rule"] == "respell" for rule in tokenizer.clean.rules)
    pieces = st.tuples(st.lists(st.sampled_from(NOISE)), st.sampled_from(PLAIN + DISGUISED if respells else PLAIN))
    text, spans = "", []
    for noise, word in data.draw(st.lists(pieces, min_size=1, max_size=5)):
        text += " ".join([*noise, "you "])
        spans.append((len(text), len(text) + len(word)))
        text += f"{word} there "
    post = LocatedPost.of(text, tokenizer)
    assert post.ids.tolist() == tokenizer([text])[0].tolist()
    windows = tokenizer.with_context(tokenizer.windows(post.ids), post.ids[: data.draw(st.integers(0, 5))])
    targets = post.token_targets(np.array(spans), windows)
    for window, own in zip(windows, targets, strict=True):
        assert set(tokenizer.decode(window[own == 1]).lower()) <= set("fol #")
    assert [span[:2] for span in marked_spans(post.scored_words(targets), 0.99)] == spans


def test_a_word_in_a_run_of_spaced_letters_has_its_own_place(encoder):
    text = "y o u a r e t h e f o o l"
    post = LocatedPost.of(text, Tokenizer.from_pretrained(ModelConfig(str(encoder))))
    assert [text[start:end] for start, end in post.words] == ["y o u", "a r e", "t h e", "f o o l"]
