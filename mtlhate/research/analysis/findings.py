"""The analysis of section 6.4 of the paper, for any posts. It finds everything that the report shows."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from mtlhate.console import log, progress, stage
from mtlhate.data import registry
from mtlhate.data.cleaning import masked
from mtlhate.errors import DataError, MtlhateError
from mtlhate.model.encoder import Encoder
from mtlhate.research.analysis import embeddings
from mtlhate.research.analysis.dates import UNKNOWN
from mtlhate.research.analysis.posts import verdicts
from mtlhate.research.analysis.pseudonyms import NameFilter, pseudonymize
from mtlhate.research.analysis.rates import rates
from mtlhate.research.analysis.terms import ruzicka, top_terms, words_of
from mtlhate.research.analysis.topics import in_topics
from mtlhate.scoring.detector import Detector
from mtlhate.scoring.explanation import head_of

SHAP_POSTS = 200
SHAP_WORDS_PER_POST = 100
SHAP_EVALUATIONS = 120
SHAP_TERMS = 20
SHAP_EXAMPLES = 3
EMBEDDED_POSTS = 3000
EMBEDDED_POSTS_PER_TOPIC = 300
COMPARED_POSTS = 20_000  # of each dataset and side
THESE_POSTS = "these posts"
NO_LABEL = "(none)"


@dataclass
class Findings:
    """Everything that an analysis found.

    Attributes:
        labelled_by: The verdict or head that gave the labels, in words.
        labels: Each label, and whether it counts as flagged.
        counts: The numbers of posts that were read, left out and sampled.
        pseudonymous: Whether the authors appear under pseudonyms.
        rates: The labels and the flagged rate of all posts, and by author, group, month and topic.
        terms: The commonest terms of each label, with their counts.
        shap: The terms with the largest mean SHAP values.
        examples: The words of the highest-scoring sampled posts, with their SHAP values.
        hopkins: The Hopkins statistic of each label and topic, before and after training.
        projections: The sampled posts on a plane, before and after training.
        projected_by: The method behind `projections`: UMAP, or t-SNE for a few posts.
        similarity: The Ruzicka similarity between the datasets and these posts, for each side.
        missing_datasets: The model's datasets that could not be read for `similarity`.
    """

    labelled_by: str
    labels: dict[str, bool]
    counts: dict[str, int]
    pseudonymous: bool
    rates: dict[str, pd.DataFrame] = field(default_factory=dict)
    terms: dict[str, pd.Series] = field(default_factory=dict)
    shap: pd.DataFrame = field(default_factory=pd.DataFrame)
    examples: list[pd.DataFrame] = field(default_factory=list)
    hopkins: pd.DataFrame = field(default_factory=pd.DataFrame)
    projections: dict[str, pd.DataFrame] = field(default_factory=dict)
    projected_by: str = "UMAP"
    similarity: dict[str, pd.DataFrame] = field(default_factory=dict)
    missing_datasets: list[str] = field(default_factory=list)


class Analysis:
    """Labels the posts, and leaves out the empty and the unreadable ones. Each method then adds to `findings`.

    Args:
        detector: The model.
        posts: What `read_posts` returned.
        head: The dataset whose head gives the labels, or None for the verdict.
        topics: Each topic's keywords.
        pseudonym_key: The key for the authors' pseudonyms, or None to show their names.
        seed: The seed for the samples.
    """

    def __init__(
        self,
        detector: Detector,
        posts: pd.DataFrame,
        head: str | None,
        topics: dict[str, list[str]],
        pseudonym_key: bytes | None,
        seed: int,
    ) -> None:
        self.detector = detector
        self.seed = seed
        self.rng = np.random.default_rng(seed)
        detector.require_verdict()
        task = head_of(detector.model, head)
        self.explained_head = detector.model.heads.lineage(task)[0].name if task else None

        predictions, labels = _predict_labels(detector, posts, head)
        empty = predictions["problematic_score"] == 0
        unreadable = predictions["unreadable"] & ~empty
        counts = {"read": len(posts), "empty": int(empty.sum()), "unreadable": int(unreadable.sum())}
        posts = posts.assign(
            label=pd.Categorical(predictions["label"], list(labels)),
            flagged=predictions["label"].map(labels).astype(bool),
        )
        posts = posts[~empty & ~unreadable].copy()
        if posts.empty:
            raise DataError("There is no post that this model can read.")

        posts["hidden_name"] = UNKNOWN
        if pseudonym_key and "author" in posts:
            posts["hidden_name"] = posts["author"]
            posts["author"] = pseudonymize(posts["author"], pseudonym_key)
        self.name_filter = NameFilter(posts["hidden_name"], detector.model.tokenizer)
        posts["words"] = [
            " ".join(self.name_filter.remove(words_of(text), name))
            for text, name in zip(posts["text"], posts["hidden_name"], strict=True)
        ]
        self.posts = posts
        self.topics = in_topics(posts["words"], topics)
        labelled_by = f"the head of {head}" if head else f"the {detector.verdict} verdict"
        self.findings = Findings(labelled_by, labels, counts, pseudonymous=bool(pseudonym_key) and "author" in posts)

    def count_labels(self) -> None:
        """Find the flagged rate of all posts, and by author, group, month and topic."""
        posts = self.posts
        self.findings.rates["all"] = rates(posts, pd.Series("all posts", posts.index))
        for column in ("author", "group", "month"):
            if column in posts:
                self.findings.rates[column] = rates(posts, posts[column])
        by_topic = [
            rates(posts[members], pd.Series(topic, posts.index[members]))
            for topic, members in self.topics.items()
            if members.any()
        ]
        if by_topic:
            self.findings.rates["topic"] = pd.concat(by_topic)

    @stage("Counting terms")
    def count_terms(self) -> None:
        """Find each label's commonest terms."""
        for label, posts in self.posts.groupby("label", observed=True)["words"]:
            counts = Counter(word for post in posts for word in post.split())
            self.findings.terms[str(label)] = top_terms(counts)

    def explain(self) -> None:
        """Rank terms by their mean SHAP value in flagged posts. Terms seen once count only if too few are repeated."""
        sample = self._sample(self.posts["text"][self.posts["flagged"]], SHAP_POSTS)
        with progress() as bars:
            explained = [self._explain_post(row) for row in bars.track(sample.index, description="Explaining")]
        contributions = pd.DataFrame(
            [
                (term, contribution)
                for post in explained
                for word, contribution in post.itertuples(index=False)
                for term in words_of(word)[:1]
                if term != "http"
            ],
            columns=["term", "contribution"],
        )
        terms = contributions.groupby("term")["contribution"].agg(shap="mean", occurrences="size")
        repeated = terms[terms["occurrences"] > 1]
        if len(repeated) >= SHAP_TERMS:
            terms = repeated
        highest_first = sorted(explained, key=lambda post: post["contribution"].sum(), reverse=True)
        self.findings.counts["explained"] = len(explained)
        self.findings.shap = terms.sort_values("shap", key=abs, ascending=False)[:SHAP_TERMS]
        self.findings.examples = highest_first[:SHAP_EXAMPLES]

    @stage("Mapping the embeddings")
    def map_embeddings(self, encoders: dict[str, Encoder]) -> None:
        """Measure how each label and topic clusters under each encoder, and project the posts onto a plane."""
        texts = self.posts["text"]
        by_label = texts.groupby(self.posts["label"], observed=True)
        per_label = EMBEDDED_POSTS // by_label.ngroups
        samples = {("label", str(label)): self._sample(own, per_label) for label, own in by_label}
        projected_rows = pd.concat(samples.values()).index
        for topic, members in self.topics.items():
            flagged = texts[members & self.posts["flagged"]]
            samples["topic", str(topic)] = self._sample(flagged, EMBEDDED_POSTS_PER_TOPIC)
        embedded_rows = pd.concat(samples.values()).index.unique()

        self.findings.counts["embedded"] = len(embedded_rows)
        self.findings.projected_by = embeddings.projection_for(len(projected_rows))
        self.findings.hopkins = pd.DataFrame({"posts": {key: len(sample) for key, sample in samples.items()}})
        for when, encoder in encoders.items():
            vectors = embeddings.embed(encoder, self.detector, texts[embedded_rows].tolist())
            by_row = pd.DataFrame(vectors, embedded_rows)
            self.findings.hopkins[when] = [
                embeddings.hopkins(by_row.loc[sample.index].to_numpy(), self.rng) for sample in samples.values()
            ]
            if len(projected_rows) >= embeddings.MIN_POINTS:
                points = embeddings.project(by_row.loc[projected_rows].to_numpy(), self.seed)
                projection = pd.DataFrame(points, projected_rows, ["x", "y"])
                self.findings.projections[when] = projection.assign(label=self.posts["label"]).dropna()

    @stage("Comparing the vocabulary with that of the model's datasets")
    def compare_datasets(self, data_dir: str | Path | None) -> None:
        """Compare vocabularies: the model's datasets by their own labels, and these posts by the model's."""
        corpora = {THESE_POSTS: self.posts}
        for task in self.detector.model.heads.judges:
            try:
                corpora[task.name] = _read_training_posts(self.detector, task.name, data_dir)
            except MtlhateError as error:
                log.warning("%s is left out of the similarities: %s", task.name, error)
                self.findings.missing_datasets.append(task.name)
        for side, flagged in (("problematic", True), ("harmless", False)):
            counts = {}
            for name, posts in corpora.items():
                sample = self._sample(posts["text"][posts["flagged"] == flagged], COMPARED_POSTS)
                if terms := Counter(word for text in sample for word in words_of(text)):
                    counts[name] = terms
            if len(counts) > 1:
                self.findings.similarity[side] = ruzicka(counts)

    def _sample(self, texts: pd.Series, size: int) -> pd.Series:
        return texts.sample(min(size, len(texts)), random_state=self.rng).drop_duplicates()

    def _explain_post(self, row: int) -> pd.DataFrame:
        """Explain the start of a post. Names are masked afterwards, so that they still have their effect."""
        post = self.posts.loc[row]
        words = masked(post["text"]).replace("[link]", " http ").split()
        start = " ".join(words[:SHAP_WORDS_PER_POST])
        explained = self.detector.explain(start, head=self.explained_head, evaluations=SHAP_EVALUATIONS)
        is_name = [
            self.name_filter.remove(parts, post["hidden_name"]) != parts for parts in explained["word"].map(words_of)
        ]
        return explained.assign(word=explained["word"].mask(is_name, "@user"))


def _predict_labels(detector: Detector, posts: pd.DataFrame, head: str | None) -> tuple[pd.DataFrame, dict[str, bool]]:
    """Return the predictions with a column `label`, and whether each label is flagged, harmless ones first."""
    task = head_of(detector.model, head)
    if task is None:
        predictions = verdicts(detector, posts)
        predictions["label"] = np.where(predictions["problematic"], "problematic", "harmless")
        return predictions, {"harmless": False, "problematic": True}
    predictions = detector.predict(posts["text"], heads=True, paths=bool(task.parent))
    predictions["label"] = predictions[f"{head}_label"].fillna(NO_LABEL)
    if task.parent:  # Such a head labels only the posts that its parent passes on.
        return predictions, {NO_LABEL: False} | dict.fromkeys(task.labels, True)
    harmless_first = sorted(task.labels, key=lambda label: label in task.problematic)
    return predictions, {label: label in task.problematic for label in harmless_first}


def _read_training_posts(detector: Detector, name: str, data_dir: str | Path | None) -> pd.DataFrame:
    """Read one of the model's datasets, with the columns `text` and `flagged`."""
    settings = detector.model.datasets[name]
    if settings.module or settings.huggingface:
        raise DataError("to read it would run code, or download data, that only the model folder names.")
    dataset = registry.create(name, settings, data_dir)
    dataset.load()
    posts = dataset.posts.assign(flagged=dataset.problematic_posts())
    return posts[posts["dropped"] == ""].dropna(subset="flagged")
