"""What a model is asked: the paper's prompt for level A, prompts for B and C, or a user's own."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mtlhate.config.loading import load_section
from mtlhate.errors import ConfigError
from mtlhate.tasks import labels


@dataclass
class Question:
    """A prompt and its labels, with the fields of its YAML file.

    Attributes:
        definition: The policy, which opens the prompt.
        question: What is asked about each post.
        answer: The answer's first words, which the model continues.
        labels: Each label, and the words that end the answer for it.
        problematic: The labels that count as problematic.
        descriptions: Other words for a label, which label embedding uses where the answer's say too little.
    """

    definition: str = ""
    question: str = ""
    answer: str = "The comment is"
    labels: dict[str, str] = field(default_factory=dict)
    problematic: list[str] = field(default_factory=list)
    descriptions: dict[str, str] = field(default_factory=dict)

    def ask_about(self, post: str) -> str:
        """Return the prompt for a post, up to where the answer starts."""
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


def choose_question(prompt: str | Path | None, dataset_labels: Sequence[str]) -> Question:
    """Return the question of a level's letter or a YAML file. The default is the level with these labels, or else A."""
    if prompt is None:
        matching = (level for level in LEVELS.values() if labels.same(level.labels, dataset_labels))
        return next(matching, LEVELS["a"])
    if str(prompt).lower() in LEVELS:
        return LEVELS[str(prompt).lower()]
    question = load_section(Question, Path(prompt))
    has_answers = len(question.labels) >= 2 and all(words.strip() for words in question.labels.values())
    if not question.question or not has_answers:
        raise ConfigError(f"{prompt} needs a 'question', and two 'labels' or more, each with the words of its answer.")
    if unknown := {*question.problematic, *question.descriptions} - question.labels.keys():
        raise ConfigError(f"{prompt}: '{min(unknown)}' is none of the labels: {labels.listing(list(question.labels))}.")
    return question
