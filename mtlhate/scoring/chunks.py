"""A stream of posts in lists that are small enough to tokenise at once."""

from collections.abc import Iterable, Iterator
from operator import length_hint
from typing import Any

import pyarrow as pa

CHUNK_CHARS = 8_000_000


def chunks_of(texts: Iterable[Any], most_posts: int) -> Iterator[list[Any]]:
    """Yield at least one list of posts, as Python values. Long posts make short lists, so that memory stays flat."""
    chunk: list[Any] = []
    characters = 0
    for text in texts:
        if len(chunk) == most_posts or characters >= CHUNK_CHARS:
            yield chunk
            chunk, characters = [], 0
        chunk.append(text.as_py() if isinstance(text, pa.Scalar) else text)
        characters += length_hint(chunk[-1])
    yield chunk
