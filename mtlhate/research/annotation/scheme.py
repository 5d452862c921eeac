"""The labels that workers choose from."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mtlhate.config.loading import load_section
from mtlhate.errors import ConfigError
from mtlhate.tasks import labels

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
    """A labelling scheme, with the fields of its YAML file.

    Attributes:
        labels: Each label with its definition, from the mildest to the worst.
        harmless: How many of the first labels are harmless.
        examples: An example post for any of the labels.
    """

    labels: dict[str, str] = field(default_factory=dict)
    harmless: int = 1
    examples: dict[str, str] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """The labels' names, from the mildest to the worst."""
        return list(self.labels)

    @property
    def is_problematic(self) -> np.ndarray:
        """This mask over the labels is true for the problematic ones."""
        return np.arange(len(self.labels)) >= self.harmless


def load_scheme(source: str | Path | None) -> Scheme:
    """Build a scheme from a list such as "fine,rude" or from a YAML file. The default has the paper's three labels."""
    if source is None:
        return Scheme(DEFINITIONS, examples=EXAMPLES)
    if Path(source).suffix.lower() in (".yaml", ".yml"):
        scheme = load_section(Scheme, Path(source))
    else:
        names = [name.strip() for name in str(source).split(",")]
        scheme = Scheme({name: DEFINITIONS.get(name, "") for name in names})
    distinct = {labels.fold(name) for name in scheme.labels} - {""}
    has_both_sides = 0 < scheme.harmless < len(distinct)
    if len(distinct) < len(scheme.labels) or not has_both_sides:
        raise ConfigError(f"--labels needs distinct labels, harmless ones first and then problematic ones: {source}")
    return scheme
