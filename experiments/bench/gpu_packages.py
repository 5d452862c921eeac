"""Names the packages that the GPU check needs, and that this Python lacks or has in too old a version."""

import sys
import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

PROJECT = Path(__file__).parents[2] / "pyproject.toml"
TOOLS = ["accelerate", "pytest", "pytest-xdist"]
UNNEEDED = {  # mtlhate's packages that the check does without, each with its module
    "openpyxl": "openpyxl",
    "pooch": "pooch",
    "python-calamine": "python_calamine",
    "sentencepiece": "sentencepiece",
    "wandb": "wandb",
    "xlsxwriter": "xlsxwriter",
}


def needed() -> list[Requirement]:
    """Return the packages that the check imports itself."""
    wanted = map(Requirement, [*tomllib.loads(PROJECT.read_text())["project"]["dependencies"], *TOOLS])
    return [requirement for requirement in wanted if requirement.name not in UNNEEDED]


def missing(requirements: list[Requirement]) -> list[str]:
    """Return those of the packages that are not installed, and those that the installed ones lack in turn."""
    lacking, seen, waiting = set[str](), set[str](), list(requirements)
    while waiting:
        requirement = waiting.pop()
        if requirement.name in seen or (requirement.marker and not requirement.marker.evaluate()):
            continue
        seen.add(requirement.name)
        try:
            waiting += map(Requirement, metadata.requires(requirement.name) or [])
        except metadata.PackageNotFoundError:
            lacking.add(requirement.name)
    return sorted(lacking)


def outdated(requirements: list[Requirement]) -> list[str]:
    """Return the requirements that the installed version of a package does not meet."""
    installed = [requirement for requirement in requirements if any(metadata.distributions(name=requirement.name))]
    return [str(wanted) for wanted in installed if metadata.version(wanted.name) not in wanted.specifier]


if __name__ == "__main__":
    if names := missing(needed()):
        print(f"WARNING: The GPU check may fail, as {sys.executable} lacks: {' '.join(names)}", file=sys.stderr)
    if names := outdated(needed()):
        print(f"WARNING: The GPU check may fail, as {sys.executable} does not meet: {' '.join(names)}", file=sys.stderr)
