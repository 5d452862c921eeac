"""Section 6.4 of the paper for any posts: everything that the report shows."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from mtlhate.console import log, progress
from mtlhate.data import registry
from mtlhate.data.cleaning import masked
from mtlhate.errors import DataError, MtlhateError
from mtlhate.research.analysis import space, words
from mtlhate.research.analysis.names import Names, pseudonyms
from mtlhate.research.analysis.posts import verdicts
from mtlhate.research.analysis.rates import rates
from mtlhate.scoring.detector import Detector
from mtlhate.scoring.explanation import head_of

EXPLAINED, EVALUATIONS, EXPLAINED_WORDS, EXAMPLES = 200, 120, 100, 3
SHAP_TERMS = 20
EMBEDDED, EMBEDDED_A_TOPIC = 3000, 300
COMPARED = 20_000  # posts of each dataset and side
THESE_POSTS, NO_LABEL = "these posts", "(none)"


@dataclass
class Findings:
    judge: str
    labels: dict[str, bool]  # whether each is flagged
    counts: dict[str, int]  # of the posts read, left out and sampled
    rates: dict[str, pd.DataFrame] = field(default_factory=dict)
    terms: dict[str, pd.Series] = field(default_factory=dict)
    shap: pd.DataFrame = field(default_factory=pd.DataFrame)
    examples: list[pd.DataFrame] = field(default_factory=list)
    hopkins: pd.DataFrame = field(default_factory=pd.DataFrame)
    maps: dict[str, pd.DataFrame] = field(default_factory=dict)
    similarity: dict[str, pd.DataFrame] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)  # the model's datasets that are not at hand


class Examination:
    def __init__(self, detector: Detector, posts: pd.DataFrame, head: str | None, names: bool, seed: int) -> None:
        """Labels the posts, and leaves out the empty and the unreadable."""
        self.detector, self.seed, self.random = detector, seed, np.random.default_rng(seed)
        task = head_of(detector.model, head)
        self.root = detector.model.heads.lineage(task)[0].name if task else None  # whose score SHAP explains
        if task:
            scored = detector.predict(posts["text"], heads=True, paths=bool(task.parent))
            given = scored[f"{head}_label"].fillna(NO_LABEL).to_numpy()
            labels = {label: bool(task.parent) or label in task.problematic for label in task.labels}
            labels |= {NO_LABEL: False} if task.parent else {}
        else:
            scored = verdicts(detector, posts)
            given = np.where(scored["problematic"], "problematic", "harmless")
            labels = {"harmless": False, "problematic": True}
        labels = dict(sorted(labels.items(), key=lambda item: item[1]))
        empty = scored["problematic_score"] == 0
        posts = posts.assign(label=pd.Series(given, posts.index))[~empty & ~scored["unreadable"]]
        if posts.empty:
            raise DataError("There is no post that this model can read.")
        self.pseudonymous = "author" in posts and not names
        self.names = Names(
            posts["author"] if self.pseudonymous else pd.Series("", posts.index), detector.model.tokenizer
        )
        self.posts = posts.assign(
            flagged=posts["label"].map(labels).astype(bool),
            label=pd.Categorical(posts["label"], list(labels)),
            words=[" ".join(self.names.without(words.words_of(text), row)) for row, text in posts["text"].items()],
        )
        if self.pseudonymous:
            self.posts["author"] = pseudonyms(posts["author"], self.random)
        counts = {"read": len(scored), "empty": int(empty.sum()), "unreadable": int(scored["unreadable"].sum())}
        self.findings = Findings(f"the head of {head}" if head else f"the {detector.verdict} verdict", labels, counts)

    def count(self, topics: dict[str, list[str]]) -> None:
        posts, found = self.posts, self.findings
        self.topics = words.in_topics(posts["words"], topics)
        found.rates["all"] = rates(posts, pd.Series("all posts", posts.index))
        found.rates |= {
            column: rates(posts, posts[column]) for column in ("author", "group", "month") if column in posts
        }
        if present := [name for name in topics if self.topics[name].any()]:
            members = pd.concat(
                [posts.loc[self.topics[name], ["label", "flagged"]].assign(topic=name) for name in present],
                ignore_index=True,
            )
            found.rates["topic"] = rates(members, members["topic"]).loc[present]
        for label, own in posts.groupby("label", observed=True)["words"]:
            found.terms[str(label)] = words.commonest(words.count_terms(own))

    def explain(self) -> None:
        """A term's value is its mean contribution. Terms that occur only once count where there are too few others."""
        texts = self._sample(self.posts["text"][self.posts["flagged"]], EXPLAINED)
        with progress() as bars:
            explained = [self._explained(row) for row in bars.track(texts.index, description="Explaining")]
        self.findings.counts["explained"] = len(explained)
        terms = [
            (term, value)
            for post in explained
            for word, value in post.itertuples(index=False)
            for term in words.words_of(word)[:1]
            if term != "http"
        ]
        table = (
            pd.DataFrame(terms, columns=["term", "value"]).groupby("term")["value"].agg(shap="mean", occurrences="size")
        )
        repeated = table[table["occurrences"] > 1]
        table = repeated if len(repeated) >= SHAP_TERMS else table
        self.findings.shap = table.sort_values("shap", key=abs, ascending=False)[:SHAP_TERMS]
        self.findings.examples = sorted(explained, key=lambda post: -post["contribution"].sum())[:EXAMPLES]

    def map_embeddings(self, encoders: dict[str, space.Encoder]) -> None:
        posts, found = self.posts, self.findings
        by_label = posts.groupby("label", observed=True)["text"]
        groups = {("label", str(label)): self._sample(own, EMBEDDED // by_label.ngroups) for label, own in by_label}
        mapped = pd.concat(groups.values()).index
        for topic, members in self.topics.items():
            groups["topic", str(topic)] = self._sample(posts["text"][members & posts["flagged"]], EMBEDDED_A_TOPIC)
        texts = posts["text"][pd.concat(groups.values()).index.unique()]
        found.counts["embedded"] = len(texts)
        found.hopkins = pd.DataFrame({"posts": {key: len(own) for key, own in groups.items()}})
        for stage, encoder in encoders.items():
            vectors = pd.DataFrame(space.embed(encoder, self.detector, texts.tolist()), texts.index)
            found.hopkins[stage] = [
                space.hopkins(vectors.loc[own.index].to_numpy(), self.random) for own in groups.values()
            ]
            if len(mapped) >= space.LEAST_POINTS:
                places = space.project(vectors.loc[mapped].to_numpy(), self.seed)
                found.maps[stage] = pd.DataFrame(places, mapped, ["x", "y"]).assign(label=posts["label"]).dropna()

    def compare_datasets(self, data_dir: str | Path | None) -> None:
        """The model's own datasets by their labels, and these posts by the model's."""
        corpora = {THESE_POSTS: self.posts}
        for task in self.detector.model.heads.roots:
            settings = self.detector.model.datasets[task.name]
            try:
                if settings.module or settings.huggingface:
                    raise DataError("to read it would run code, or download data, that only the model folder names.")
                dataset = registry.create(task.name, settings, data_dir)
                dataset.load()
            except MtlhateError as error:
                log.warning("%s is left out of the similarities: %s", task.name, error)
                self.findings.unread.append(task.name)
                continue
            rows = dataset.posts[dataset.posts["dropped"] == ""]
            corpora[task.name] = rows.assign(flagged=np.array(dataset.task.flags)[rows["label"]])
        for side, flagged in (("problematic", True), ("harmless", False)):
            counts = {name: self._terms(rows["text"][rows["flagged"] == flagged]) for name, rows in corpora.items()}
            if sum(map(bool, counts.values())) > 1:
                self.findings.similarity[side] = words.ruzicka(counts)

    def _terms(self, texts: pd.Series) -> Counter[str]:
        return Counter(word for text in self._sample(texts, COMPARED) for word in words.words_of(text))

    def _sample(self, texts: pd.Series, most: int) -> pd.Series:
        return texts.sample(min(most, len(texts)), random_state=self.random).drop_duplicates()

    def _explained(self, row: int) -> pd.DataFrame:
        """The start of a post, with names masked once they have had their effect."""
        start = " ".join(masked(self.posts["text"][row]).replace("[link]", " http ").split()[:EXPLAINED_WORDS])
        post = self.detector.explain(start, head=self.root, evaluations=EVALUATIONS)
        parts = post["word"].map(words.words_of)
        return post.assign(word=post["word"].where([self.names.without(own, row) == own for own in parts], "@user"))
