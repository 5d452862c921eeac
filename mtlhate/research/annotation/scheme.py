"""The labels that workers choose from."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mtlhate.config.loading import load_section
from mtlhate.data import labels
from mtlhate.errors import ConfigError

DEFINITIONS = {
    "neutral": "Neither abuse nor hate.",
    "abuse": "Bullies, harasses, insults or otherwise offends a person or a group, but not for who they are.",
    "hate": "Attacks, discriminates against, or stirs up hatred or violence against a person or a group for who they "
    "are, such as their origin, faith, gender or disability. It may do so openly or by implication.",
}
EXAMPLES = {
    "neutral": "I disagree with the new parking rules.",
    "abuse": "Only a fool like you could write that.",
    "hate": "Zorblins are all liars and should be kept out.",
}


@dataclass
class Scheme:
    labels: dict[str, str] = field(default_factory=dict)  # with their definitions, from the mildest to the worst
    harmless: int = 1  # how many of the first are harmless
    examples: dict[str, str] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return list(self.labels)

    @property
    def flags(self) -> np.ndarray:
        return np.arange(len(self.labels)) >= self.harmless


def load_scheme(given: str | Path | None) -> Scheme:
    """The paper's three labels, a list such as "fine,rude", or a YAML file."""
    if given is None:
        return Scheme(DEFINITIONS, examples=EXAMPLES)
    if Path(given).suffix.lower() in (".yaml", ".yml"):
        scheme = load_section(Scheme, Path(given))
    else:
        scheme = Scheme({name.strip(): DEFINITIONS.get(name.strip(), "") for name in str(given).split(",")})
    distinct = set(map(labels.fold, scheme.labels)) - {""}
    if len(distinct) < len(scheme.labels) or not 0 < scheme.harmless < len(distinct):
        raise ConfigError(f"--labels needs distinct labels, harmless ones first and then problematic ones: {given}")
    return scheme
