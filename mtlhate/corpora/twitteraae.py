"""TwitterAAE, tweets with an estimate of their dialect and no label of harm."""

import json
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from mtlhate.data.dataset import DatasetModule

AFRICAN_AMERICAN, WHITE = "African-American-aligned", "white-aligned"
ALIGNED = 0.8  # the share of a tweet's words that the publisher's model must give to one dialect
LINES = 300_000  # of the publisher's 59 million; about one in fifty is African-American-aligned


class TwitterAAE(DatasetModule):
    """Its label is the dialect, so it shows flag rates but no errors.

    It reads the publisher's file, or else extracts in the folder `twitteraae-sample` that have one tweet a line.
    """

    language = "English"
    citation = "Blodgett, Green and O'Connor (2016), EMNLP"
    terms = "For research"
    classes = (AFRICAN_AMERICAN, WHITE)
    auxiliary = True
    test_only = True
    breakdown = ("dialect",)
    files = ("twitteraae_all",)
    instructions = "Take it from TwitterAAE-full-v1.zip, at http://slanglab.cs.umass.edu/TwitterAAE/."

    def missing_files(self) -> list[Path]:
        return [] if self._extracts() else super().missing_files()

    def read(self) -> pd.DataFrame:
        whole = self.folder / "twitteraae_all"
        tweets = _aligned_tweets(whole) if whole.is_file() else self._extracted_tweets()
        posts = pd.DataFrame(tweets, columns=["text", "dialect"]).drop_duplicates(ignore_index=True)
        return posts.assign(label=posts["dialect"])

    def _extracts(self) -> dict[Path, str]:
        folder = self.data_dir / "twitteraae-sample"
        patterns = {"aae_*": AFRICAN_AMERICAN, "sae_*": WHITE}
        return {path: dialect for pattern, dialect in patterns.items() for path in sorted(folder.glob(pattern))}

    def _extracted_tweets(self) -> Iterator[tuple[str, str]]:
        for path, dialect in self._extracts().items():
            for line in path.read_bytes().splitlines():  # a few lines hold half an emoji
                yield line.decode(errors="replace").replace("_TWITTER-ENTITY_", "@user"), dialect


def _aligned_tweets(path: Path) -> Iterator[tuple[str, str]]:
    """A line has ten fields in JSON: the sixth is the text, and the last four are the dialects' shares."""
    for line in _evenly_spaced_lines(path):
        text, african_american, _, _, white = map(json.loads, line.split(b"\t")[5:])
        for dialect, share in ((AFRICAN_AMERICAN, african_american), (WHITE, white)):
            if share is not None and share >= ALIGNED:
                yield text.encode(errors="replace").decode(), dialect


def _evenly_spaced_lines(path: Path) -> Iterator[bytes]:
    """Reading all of the file's gigabytes would take longer than the audit."""
    step = path.stat().st_size // LINES
    with path.open("rb") as file:
        while line := file.readline():
            yield line
            if step > len(line):
                file.seek(step - len(line), 1)
                file.readline()  # the rest of the line that the jump landed in
