"""YAML whose scalars stay text for the schema to convert, so that labels such as OFF, no and 007 stay as written."""

from pathlib import Path
from typing import Any

import yaml

from mtlhate.errors import ConfigError, first_line
from mtlhate.files import as_path

MAX_BYTES, MAX_VALUES, MAX_DEPTH = 1_000_000, 20_000, 20


class TextLoader(yaml.SafeLoader):
    """Loads every scalar but null as text, and refuses repeated keys and documents past the limits."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    yaml_constructors = {  # so that a tag such as !!int is refused like an unknown one
        tag: construct
        for tag, construct in yaml.SafeLoader.yaml_constructors.items()
        if tag is None or tag.endswith((":null", ":str", ":seq", ":map"))
    }

    def construct_document(self, node: yaml.Node) -> Any:
        """Counts the values level by level with their aliases spelled out, as those can multiply without end."""
        level, count = [node], 0
        for _ in range(MAX_DEPTH):
            count += sum(len(part.value) for part in level if isinstance(part, yaml.CollectionNode))
            if count > MAX_VALUES:
                raise yaml.MarkedYAMLError(problem=f"it has over {MAX_VALUES:,} values")
            if not (level := [child for part in level for child in _children(part)]):
                return super().construct_document(node)
        raise RecursionError


def _children(node: yaml.Node) -> list[yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        return node.value if isinstance(node, yaml.SequenceNode) else []
    seen = set()
    for key, _ in node.value:
        if not isinstance(key, yaml.ScalarNode) or key.value in seen:
            problem = f"'{key.value}' is given twice" if isinstance(key, yaml.ScalarNode) else "a key is not plain text"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        seen.add(key.value)
    return [value for _, value in node.value]


def read_yaml(path: Path) -> Any:
    """Read a YAML file. An empty one is an empty mapping."""
    try:
        with as_path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read the config {path}: {error.strerror}.") from error
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{path} has over {MAX_BYTES:,} bytes, too many for a config. Is it the right file?")
    return parse_yaml(content, str(path)) or {}


def parse_yaml(content: str | bytes, origin: str) -> Any:
    """Parse YAML text. `origin` names it in errors."""
    try:
        return yaml.load(content, TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = ", ".join(filter(None, [error.context, error.problem]))
        raise ConfigError(f"{origin}{line}: not valid YAML: {cause}.") from error
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise ConfigError(f"{origin}: not YAML in UTF-8: {first_line(error)}.") from error
    except RecursionError:
        raise ConfigError(f"{origin} is nested over {MAX_DEPTH} levels deep.") from None
