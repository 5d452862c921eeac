import random
import time

import pytest
import tokenizers

from mtlhate.data.cleaning import CLEANINGS, NAME_EMOJI
from mtlhate.data.tokenizer import Tokenizer
from mtlhate.scoring.portable.tokenizer_file import cleaning_tokenizer

PIECES = [*" \n\t\x1c\xa0.!!?#@&;/-_'", "  ", "a", "fool", "RT", "É", "e\u0301", "\u0336", "ΟΣ", "你", "ﬁ", "Ａ", "9"]
PIECES += ["&amp;", "&amp", "&lt", "&notin;", "&#39;", "&#x1F602;", "&#128514;", "&nbsp;", "[SEP]", "<s>", "@name"]
PIECES += ["http://", "www.", "t.co/x", "you-are-a-fool", "😂", "❤\ufe0f", "👍🏽", "🇩🇪", "\u200d", "\u200b", "\u2800"]
PIECES += ["♡", "\U0001fa77", "&#x200B;"]


def spelling_out(cleaning, knows_emoji):
    """A tokenizer with a token for each byte or character, so that equal ids mean equal text."""
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet() if knows_emoji else map(chr, range(0x2100))
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({piece: i for i, piece in enumerate(alphabet)}, []))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel() if knows_emoji else None
    backend.add_special_tokens(["<s>", "[SEP]"])
    backend.add_tokens(["fool"])
    rules = [rule for rule in CLEANINGS[cleaning] if rule["rule"] != "respell"]
    return Tokenizer(backend.to_str(), rules if knows_emoji else rules + NAME_EMOJI, 64)


@pytest.mark.parametrize(("cleaning", "knows_emoji"), [("robust", False), ("light", True), ("paper", True)])
def test_the_file_applies_every_rule_but_respelling(cleaning, knows_emoji):
    tokenizer, rng = spelling_out(cleaning, knows_emoji), random.Random(0)
    posts = ["".join(rng.choices(PIECES, k=rng.randrange(8))) for _ in range(600)]
    exported = cleaning_tokenizer(tokenizer)
    assert [
        post for post, ids in zip(posts, tokenizer(posts), strict=True) if exported.encode(post).ids != list(ids)
    ] == []


def test_no_pattern_is_slow_on_a_long_post():
    normalizer = cleaning_tokenizer(spelling_out("robust", knows_emoji=True)).normalizer
    start = time.process_time()
    normalizer.normalize_str("".join(piece * 500 for piece in ("www.a", "http://" + "a" * 30 + "-", "\u0301", "@")))
    assert time.process_time() - start < 5
