"""Which posts are near-copies of each other, told by 64-bit hashes.

Near-copies share a `key`. A retweet that was cut short has lost its end, so its key is a hash of its beginning. Every
post carries that hash as its `opening`, by which a cut retweet finds the whole post. Saved models hold these hashes,
so any change to them needs a new `key_version`.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
import pandas as pd
import regex

from mtlhate.data.cleaning import FINGERPRINTS, Cleaner

IDENTITY = ["copy", "key", "opening"]
EMPTY = 0  # the `copy` of a post that cleaning leaves empty
NO_OPENING = 0  # the `opening` of a post that is too short to have one
OPENING_LETTERS = 40

ELLIPSIS = r"(?:…|&#8230;|&hellip;)"
# Searched from the end: a retweet that stops at an ellipsis, or any post whose ellipsis a link to its rest follows.
CUT_SHORT = regex.compile(
    rf"(?ris)\brt\W{{0,3}}@.{{0,400}}(?:{ELLIPSIS}|\.\.\.)\W{{0,3}}\Z"
    rf"|(?:\brt\W{{0,3}}@.{{0,400}}\.\.\.|{ELLIPSIS}) ?(?:https?://)?t\.co/\S{{0,20}}\s{{0,3}}\Z"
)


def hash64(text: str) -> int:
    """Return a 64-bit hash that is the same in every process and release."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def identify(texts: list[str], cleaned: list[str], clean: Cleaner) -> dict[str, np.ndarray]:
    """Return each post's `copy`, `key` and `opening`. Posts with one `copy` are the same to the model."""
    rows = [_identity(raw, text, clean.key_version) for raw, text in zip(texts, cleaned, strict=True)]
    return dict(zip(IDENTITY, np.array(rows, np.uint64).reshape(-1, len(IDENTITY)).T.copy(), strict=True))


def link_cut_posts(tables: Sequence[pd.DataFrame]) -> None:
    """Give a whole post the key of its cut retweet, if any of these tables has one."""
    cut_keys = np.concatenate([posts.loc[_is_cut(posts), "key"].to_numpy() for posts in tables])
    for posts in tables:
        posts["key"] = np.where(posts["opening"].isin(cut_keys), posts["opening"], posts["key"])


def traces(posts: pd.DataFrame) -> np.ndarray:
    """Return the hashes from which `is_among` knows these posts again.

    A whole post's opening is stored with its bits inverted, so that it matches cut posts only.
    """
    whole = posts[(posts["opening"] != NO_OPENING) & ~_is_cut(posts)]
    return np.union1d(posts["key"].to_numpy(), ~whole["opening"].to_numpy())


def is_among(posts: pd.DataFrame, known: np.ndarray) -> pd.Series:
    """Mark the posts that are near-copies of any whose `traces` are known."""
    has_known_whole = _is_cut(posts) & (~posts["opening"]).isin(known)
    return posts["key"].isin(known) | posts["opening"].isin(known) | has_known_whole


def _is_cut(posts: pd.DataFrame) -> pd.Series:
    return posts["key"] == posts["opening"]


def _identity(raw: str, cleaned: str, key_version: int) -> tuple[int, int, int]:
    copy, letters = hash64(cleaned) if cleaned else EMPTY, FINGERPRINTS[key_version](raw)
    if key_version == 1 or len(letters) < OPENING_LETTERS:
        return copy, hash64(letters or cleaned), NO_OPENING
    opening = hash64(f"{letters[:OPENING_LETTERS]}…")
    return copy, opening if CUT_SHORT.match(raw) else hash64(letters), opening
