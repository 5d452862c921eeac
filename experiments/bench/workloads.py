"""The posts and encoders that every contender gets."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import transformers

import mtlhate
from mtlhate.config import DatasetConfig
from mtlhate.data import registry, splits
from mtlhate.data.cache import identities
from mtlhate.data.cleaning import CLEANINGS, NAME_EMOJI, Cleaner
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.preparation import deduplicate, read_all

CORPORA = ("davidson", "waseem", "reddit", "gab", "fox", "hasoc2019", "stormfront", "hateval")
TWEETS = ("davidson", "waseem", "hasoc2019", "hateval")
LONG = 450  # characters
BASE = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "intermediate_size": 3072}
TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}


@cache
def real_posts(data_dir: Path) -> pd.DataFrame:
    """Return the distinct posts of the corpora on disk, shuffled, and cleaned so that peers see the same tokens."""
    clean, tables = Cleaner(CLEANINGS["light"] + NAME_EMOJI), []
    for dataset in _on_disk(data_dir, CORPORA):
        deduplicate(dataset, identities(dataset.posts["text"], clean))
        rows = splits.kept(dataset.posts, "text", "label", "key")
        flags = np.array(dataset.task.is_problematic, int)[rows["label"]]
        tables.append(rows.assign(text=rows["text"].map(clean), label=flags, corpus=dataset.name))
    return pd.concat(tables).drop_duplicates("key").drop(columns="key").sample(frac=1, random_state=0)


def raw_posts(data_dir: Path, names: tuple[str, ...]) -> pd.DataFrame:
    datasets = _on_disk(data_dir, names)
    return pd.concat(
        d.posts[["text"]].assign(label=np.array(d.task.is_problematic, int)[d.posts["label"]]) for d in datasets
    )


def optional_posts(data_dir: Path) -> dict[str, pd.Series]:
    """Return the posts of those folders that are there. Everyday posts are CSV files with a column `text`."""
    sources = {"jigsaw": ("jigsaw-toxic/train*.csv", "comment_text"), "politicians": ("politicians/**/*.csv", "text")}
    posts = {}
    for name, (pattern, column) in sources.items():
        if files := sorted(data_dir.glob(pattern)):
            texts = pd.concat(pd.read_csv(file, encoding_errors="replace")[column] for file in files)
            posts[name] = texts.dropna().drop_duplicates().rename("text")
    return posts


def _on_disk(data_dir: Path, names: tuple[str, ...]) -> list[DatasetModule]:
    """Read those of the corpora that are on disk. Where none is, the error says how to get the first."""
    present = [name for name in names if not registry.create(name, DatasetConfig(), data_dir).missing_files()]
    datasets = registry.create_all(dict.fromkeys(present or names, DatasetConfig()), data_dir)
    read_all(datasets)
    return datasets


def select(posts: pd.DataFrame, kind: str) -> pd.DataFrame:
    if kind == "tweets":
        return posts[posts["corpus"].isin(TWEETS)]
    return posts[posts["text"].str.len() > LONG] if kind == "long" else posts


def random_lengths(rng: np.random.Generator, count: int) -> np.ndarray:
    """Return numbers of tokens, 32 on average, that are spread as in the real corpora."""
    return np.clip(rng.lognormal(3.29, 0.62, count), 3, 128).astype(int)


def random_posts(count: int) -> pd.DataFrame:
    """Return posts as long as the real corpora's, made of random words of one token each."""
    rng = np.random.default_rng(0)
    lengths = random_lengths(rng, count) - 2  # without the two special tokens
    words = np.array([f"w{number}" for number in range(30_000)], object)[rng.integers(30_000, size=lengths.sum())]
    texts = [" ".join(post) for post in np.split(words, np.cumsum(lengths)[:-1])]
    return pd.DataFrame({"text": texts, "label": rng.integers(2, size=count), "corpus": "random"})


def random_encoder(folder: Path, sizes: dict[str, int], tokenizer: str | None = None) -> Path:
    """Save a BERT with random weights. It knows the words of `random_posts`, unless a tokenizer is named."""
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(f"w{number}" for number in range(30_000))]
    if tokenizer:
        transformers.AutoTokenizer.from_pretrained(tokenizer).save_pretrained(folder)
    else:
        transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}).save_pretrained(folder)
    transformers.BertModel(transformers.BertConfig(**sizes)).save_pretrained(folder)
    return folder


def write_splits(posts: pd.DataFrame, path: Path, train: int, validation: int, test: int) -> Path:
    sides = np.repeat(["train", "validation", "test"], [train, validation, test])
    posts[: len(sides)].assign(split=sides).to_parquet(path)
    return path


def briefly_trained(
    run: Path, encoder: str | Path, posts: pd.DataFrame, count: int, recipe: str = "plain", validation: int = 1100
) -> Path:
    """Return the folder of a model that is trained once on the first `count` posts."""
    if not (run / "metrics.json").exists():
        rows = write_splits(posts, run.with_suffix(".parquet"), count, min(count, validation), 32)
        config = {
            "recipe": recipe,  # plain beside the peers, which do not undo disguises either
            "output": str(run),
            "model": {"encoder": str(encoder)},
            "datasets": {"posts": {"path": str(rows), "problematic": ["1"], "split": "split"}},
            "training": {"batch_size": 32},
            "trainer": {"max_epochs": 1, "devices": 1},
            "wandb": {"mode": "disabled"},
        }
        mtlhate.train(config)
    return run / "model"
