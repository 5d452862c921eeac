import random
import re
from importlib.resources import files

import pandas as pd
import yaml

from mtlhate.data.dataset import DatasetModule

DRAWS = {"threat": 30, "insult": 30, "harmless": 30, "identity": 50}  # sentences from each template
SLOT = re.compile(r"\{(\w+)\}")


class Phrases(DatasetModule):
    """Made-up plain threats and insults, and harmless sentences that resemble them or that name a group.

    The public corpora have almost no threats against a person, and they name groups mostly in order to attack them.
    """

    language = "English"
    citation = "Part of mtlhate; written and labelled by a language model"
    terms = "As mtlhate"
    classes = ("harmless", "insult", "threat")
    problematic = ("insult", "threat")
    categories = {"abuse": problematic, "insult": ["insult"], "threat": ["threat"]}
    labels = {"identity": "harmless"}

    def read(self) -> pd.DataFrame:
        grammar = yaml.safe_load(files(__package__).joinpath("phrases.yaml").read_text(encoding="utf-8"))
        rng = random.Random(0)
        rows = [
            {"text": _sentence(template, grammar["words"], rng), "label": label, "group": template}
            for label, draws in DRAWS.items()
            for template in grammar[label]
            for _ in range(draws)
        ]
        return pd.DataFrame(rows).drop_duplicates("text")


def _sentence(template: str, words: dict[str, list[str]], rng: random.Random) -> str:
    text = SLOT.sub(lambda slot: rng.choice(words[slot[1]]), template)
    text = rng.choice([text, text[0].upper() + text[1:]])
    return text if text.endswith("?") else text + rng.choice(["", ".", "!"])
