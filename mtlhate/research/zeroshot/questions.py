"""What a model is asked: the paper's prompt for level A, prompts for B and C, or a user's own."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mtlhate.config.loading import load_section
from mtlhate.data import labels
from mtlhate.errors import ConfigError


@dataclass
class Question:
    definition: str = ""
    question: str = ""
    answer: str = "The comment is"
    labels: dict[str, str] = field(default_factory=dict)  # each label, and the words that end the answer for it
    problematic: list[str] = field(default_factory=list)
    descriptions: dict[str, str] = field(default_factory=dict)  # for label embedding, where those words say too little

    def asked_of(self, post: str) -> str:
        return f"{self.definition}\n\nQuestion: {self.question} {post}".lstrip()


LEVELS = {
    "a": Question(  # quoted from section 4.3 of "OffensEval 2023"
        "Comments containing any form of non-acceptable language (profanity) or a targeted offense, which can be "
        "veiled or direct are offensive comments. This includes insults, threats, and posts containing profane "
        "language or swear words. Comments that do not contain offense or profanity are not offensive.",
        "In one word, is the following comment offensive or not?",
        labels={"OFF": "offensive", "NOT": "not"},  # one word, as asked: Flan-T5 never goes on to "not offensive"
        problematic=["OFF"],
        descriptions={"NOT": "not offensive"},
    ),
    "b": Question(
        "An offensive comment is an insult if it attacks or threatens a person, a group or something else. It is "
        "profanity if it only swears, and aims at nobody.",
        "In one word, is the following comment an insult or profanity?",
        labels={"TIN": "insult", "UNT": "profanity"},
    ),
    "c": Question(
        "An insult can aim at an individual, named or not. It can aim at a group of people who share an origin, a "
        "gender, a faith or a political view. Or it aims at something other, such as an organization or an event.",
        "In one word, is the target of the following comment an individual, a group or other?",
        "The target is",
        labels={"IND": "individual", "GRP": "group", "OTH": "other"},
    ),
}


def choose(given: str | Path | None, classes: Sequence[str]) -> Question:
    """A level's letter or a YAML file. By default the level that has these labels, or else A."""
    if given is None:
        return next((level for level in LEVELS.values() if labels.same(level.labels, classes)), LEVELS["a"])
    if str(given).lower() in LEVELS:
        return LEVELS[str(given).lower()]
    question = load_section(Question, Path(given))
    if (
        not question.question
        or len(question.labels) < 2
        or not all(words.strip() for words in question.labels.values())
    ):
        raise ConfigError(f"{given} needs a 'question', and two 'labels' or more, each with the words of its answer.")
    if unknown := {*question.problematic, *question.descriptions} - question.labels.keys():
        raise ConfigError(f"{given}: '{min(unknown)}' is none of the labels: {labels.listing(list(question.labels))}.")
    return question
