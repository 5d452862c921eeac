"""Results on stdout, as tables or JSON."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=2))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    columns = (Column(Text(name), overflow="fold") for name in header)
    table = Table(*columns, title=Text(title), title_justify="left", box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    console = Console()
    if not console.is_terminal:
        console.width = 160
    console.print(table)


def _cell(value: Any) -> str:
    """Control characters in a post or a label never reach the terminal."""
    match value:
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.3f}"
        case int():
            return f"{value:,}"
        case Mapping():
            return "\n".join(f"{_cell(key)}: {_cell(item)}" for key, item in value.items())
        case list():
            return ", ".join(map(_cell, value))
    return "".join(character if character.isprintable() else " " for character in str(value))


def print_training(metrics: Mapping[str, Any]) -> None:
    test = metrics["test"]
    verdicts = list(next(iter(test.values()))["verdicts"])
    scores = [[f["macro_f1"], *(f["verdicts"][name]["macro_f1"] for name in verdicts)] for f in test.values()]
    rows = [[name, test[name]["posts"], *row] for name, row in zip(test, scores, strict=True)]
    mean = ["mean", "", *(sum(column) / len(column) for column in zip(*scores, strict=True))]
    print_table("Test macro-F1", ["dataset", "posts", "own labels", *(f"{v} verdict" for v in verdicts)], [*rows, mean])


def print_evaluation(figures: Mapping[str, Any]) -> None:
    verdict = figures["verdict"]
    judged = {f"{verdict['name']} verdict": verdict}
    if figures["judged"] == "head":
        judged = {"own head": figures} | judged
    for title, part in judged.items():
        rows = [[label, c["posts"], c["precision"], c["recall"], c["f1"]] for label, c in part["classes"].items()]
        rows.append(["macro-F1", part["posts"], "", "", part["macro_f1"]])
        print_table(f"{figures['dataset']}: {title}", ["class", "posts", "precision", "recall", "F1"], rows)
    if figures["left_out"]:
        print_table("Left out", ["reason", "rows"], figures["left_out"].items())
