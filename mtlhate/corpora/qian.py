"""Reddit and Gab. A row of their files is a conversation, with one numbered line for each post."""

import json
import re

import pandas as pd

from mtlhate.data.dataset import DatasetModule
from mtlhate.data.downloads import Download
from mtlhate.tables import read_columns

PUBLISHER = (
    "https://raw.githubusercontent.com/jing-qian/A-Benchmark-Dataset-for-Learning-to-Intervene-in-Online-Hate-Speech"
    "/75af629fba2d13e06c207c3bfffb4db6304ff835/data"
)


def numbered_lines(cell: str) -> list[str]:
    """The values of '1. a', '2. b' and so on. A line without the next number goes on with the post before it."""
    posts: list[str] = []
    for line in cell.split("\n"):
        if number := re.match(rf"{len(posts) + 1}\.(\s|$)", line):
            posts.append(line[number.end() :])
        elif posts:
            posts[-1] += f"\n{line}"
    return [post.strip() for post in posts]


class Conversations(DatasetModule):
    """The form that both corpora share. Each post of a conversation becomes a row."""

    language = "English"
    citation = "Qian, Bethke, Liu, Belding and Wang (2019), EMNLP-IJCNLP"
    terms = "CC BY-NC 4.0"
    classes = ("hate", "non-hate")
    problematic = ("hate",)
    categories = {"hate": ["hate"]}

    def read(self) -> pd.DataFrame:
        columns = {"ids": "id", "texts": "text", "hateful": "hate_speech_idx"}
        rows = []
        for ids, texts, hateful in read_columns(self.folder / self.downloads[0].file, columns).itertuples(index=False):
            post_ids, posts = numbered_lines(ids), numbered_lines(texts)
            hateful_numbers = json.loads(hateful) if hateful.startswith("[") else []
            for number, text in enumerate(posts, 1):
                dropped = "deleted" if text in ("[deleted]", "[removed]") else ""
                if len(posts) != len(post_ids):
                    dropped = "posts and ids do not line up"
                rows.append((text, "hate" if number in hateful_numbers else "non-hate", post_ids[0], dropped))
        return pd.DataFrame(rows, columns=["text", "label", "thread", "dropped"])


class Reddit(Conversations):
    """Conversations from Reddit."""

    downloads = (Download("reddit.csv", f"{PUBLISHER}/reddit.csv", "git:529bed4a3da864022021342611611f619d5459c2"),)


class Gab(Conversations):
    """Conversations from Gab."""

    downloads = (Download("gab.csv", f"{PUBLISHER}/gab.csv", "git:0a7e4f754458cd0d5f390e887f5de6d1da97b250"),)
