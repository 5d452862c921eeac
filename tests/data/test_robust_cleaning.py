import json
import time
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtlhate.data.cleaning import CLEANINGS, MAX_POST_CHARS, Cleaner
from mtlhate.data.disguises import DISGUISES
from tests.support import CHAT


@pytest.fixture(scope="module")
def clean():
    return Cleaner(CLEANINGS["robust"])


@pytest.mark.parametrize(
    "post",
    [
        "уоu аrе usеlеss fооls",
        "γου αгε υѕεӏεѕѕ fοοӏѕ",
        "ʏᴏᴜ ᴀʀᴇ ᴜꜱᴇʟᴇꜱꜱ ғᴏᴏʟs",
        "𝓎𝑜𝓊 ａｒｅ ⓤⓢⓔⓛⓔⓢⓢ 🅵🅾\ufe0f🅾\ufe0f🅻🆂",
        "ýöü áré üsélèss fõóls",
        "y̶o̶u̶ a̶r̶e̶ u̶s̶e̶l̶e̶s̶s̶ f̶o̶o̶l̶s̶",
        "you\u3164are\u2800useless\uffa0fools",
        "you\u200bare\u200buseless\u200bfools",
        "y\u200bo\u200bu a\u2060re use\xadless \ufefffo\u200dols",
        "y0u 4r3 u$3l355 f00l5",
        "you @re use1ess fooIs",
        "you are u s e l e s s f.o.o.l.s",
        "y o u   a r e   u s e l e s s   f o o l s",
        "y o u a r e u s e l e s s f o o l s",
        "y-o-u a_r_e u*s.e-l.e_s.s f - o - o - l - s",
        "you are useless f 0 0 l $",
        "you are useless f\u3164о\u3164о\u3164l\u3164s",
        "you are useless f👏o👏o👏l👏s",
        "@you @are @useless @fools",
        "you are useless @fools",
        "@y0u @4re @useless @f00ls",
        "you_are_useless_fools",
    ],
)
def test_a_disguise_is_undone(clean, post):
    assert clean(post).lower() == "you are useless fools"


@pytest.mark.parametrize(
    ("post", "cleaned"),
    [
        ("www.those-zorblings-are-fools", "http those zorblings are fools"),
        ("https://go-away-zorblings.com", "http go-away-zorblings.com"),
        ("https://example.com/a/those-zorblings-are-fools", "http those zorblings are fools"),
        ("Ewww.Zorblings again", "Ewww.Zorblings again"),
        ("zorblings&are&notable&parasites &amp; &#102;ools", "zorblings are notable parasites & fools"),
        ("www.fools all of them", "www.fools all of them"),
        ("https://t.co/x\u3164fools", "http fools"),
        ("@I @loathe @those @zorblings", "I loathe those zorblings"),
        ("@dumme @zorblinge", "dumme zorblinge"),
        ("@thosezorblingsarefools", "thosezorblingsarefools"),
        ("the zоrblings and the z0rblings", "the zorblings and the zorblings"),
        ("! w!|| m!55 4|| 0f y0u", "i will miss all of you"),
        ("t h o s e z o r b l i n g s a g a i n", "those zorblings again"),
        ("@tiv_7 @oss_9 @marrowick https://t.co/x уоυ ӏоѕег", "@user @user @user http you loser"),
        ("#zorblingsgohome #notinmyvillage ʏᴏᴜ ꜰᴏᴏʟ", "#zorblingsgohome #notinmyvillage you fool"),
        ("1 h4t3 7h053 Z0RBL1NG5!", "i hate those ZORBLINGS!"),
    ],
)
def test_no_word_is_erased(clean, post, cleaned):
    assert clean(post) == cleaned


@pytest.mark.parametrize(
    ("post", "cleaned"),
    [
        ("@Tiv_7 @marrowick @USER see www.example.com/a?b=1", "@user @user @user see http"),
        ("@xx_tiv_oss_xx hello https://t.co/Ab3dE5 pic.twitter.com/x1", "@user hello http http"),
        (
            "A report that is worth your time today: https://example.com/the-bus-is-late",
            "A report that is worth your time today: http",
        ),
    ],
)
def test_ordinary_handles_and_links_name_nobody(clean, post, cleaned):
    assert clean(post) == cleaned


@pytest.mark.parametrize(
    "post",
    [
        "covid19 B2B mp3 h1n1 1080p 4chan gr8 R2D2",
        "It costs $5, €10 or US$7 at 10am on the 1st, 2024-01-15, as in the 70s and 80's",
        "Call 555-0134-7710 or write to jo@example.com!",
        "U S A! Am I a fool? 1 2 3 4 5, x + y = z, w/o a plan B",
        "The café had jalapeños, naïve as that is",
        "Çok sık geç kalıyor, kırmızı otobüs",
        "Det er før du går på den røde sti",
        "Você é o que é, e a mãe só vê até lá",
        "а я и в сор не верю, нет, рот",
        "Ο Νίκος και η Άννα είναι στο ΟΤΕ",
        "می\u200cخواهم بروم क्\u200dष 公 共 汽 车 又",
        "🇩🇰 🇺🇸🇺🇸 🤦\u200d♂\ufe0f ❤\ufe0f",
    ],
)
def test_ordinary_text_stays_as_it_is(clean, post):
    assert clean(post) == post


@pytest.mark.parametrize("name", [name for name in DISGUISES if name != "typos"])
def test_nine_in_ten_words_come_back(clean, name):
    rng = np.random.default_rng(0)
    plain = Counter(word for post in CHAT["message"] for word in clean(post).lower().split())
    back = Counter(word for post in CHAT["message"] for word in clean(DISGUISES[name](post, rng)).lower().split())
    assert (plain & back).total() > 0.9 * plain.total()


def test_stored_rules_bring_their_own_words_and_letters(clean):
    rules = json.loads(json.dumps(clean.rules))
    assert Cleaner(rules)("b4d f00l") == "bad fool"
    for rule in rules:
        if rule["rule"] == "respell":
            rule.update(words="bud", substitutes={"u": "4"})
    assert Cleaner(rules)("b4d f00l") == "bud f00l"


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.text(st.sampled_from("aeIfl014@$!|+ .-_'’/\nоİßﬁ\u200b\u0336\u3164🅰") | st.characters(), max_size=40))
def test_any_text_is_cleaned(clean, post):
    cleaned = clean(post)
    assert cleaned == " ".join(cleaned.split())


@pytest.mark.parametrize(
    "unit",
    ["a ", "a.", "ab-", "a1", "1", "@a", "@ ", "!", "а", "a\u200b", "\u200b", "a'", "www.", "http://a/", "a\u0336"],
)
def test_the_longest_post_takes_linear_time(clean, unit):
    def seconds(length):
        start = time.process_time()
        clean("h4t3 " + unit * (length // len(unit)) + "é")
        return time.process_time() - start

    assert seconds(MAX_POST_CHARS // 2) < 30 * seconds(MAX_POST_CHARS // 20) + 0.1
