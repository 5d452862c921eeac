"""Results on stdout, as tables or JSON."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

RATES = {
    "posts": "posts",
    "accuracy": "accuracy",
    "harmless": "harmless",
    "false_positive_rate": "false-positive rate",
    "problematic": "problematic",
    "recall": "recall",
}


def print_json(content: Any) -> None:
    """Print a result as one JSON object."""
    print(json.dumps(content, indent=2))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print rows under a title. Every cell stays plain text."""
    columns = (Column(Text(_cell(name)), overflow="fold") for name in header)
    table = Table(
        *columns, title=Text(_cell(title)), title_justify="left", box=box.SIMPLE_HEAD, show_header=any(header)
    )
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    console = Console()
    if not console.is_terminal:
        console.width = 160
    console.print(table)


def print_facts(facts: Mapping[str, Any], title: str = "") -> None:
    """Print a mapping as a table of names and values."""
    print_table(title, ["", ""], [[key.replace("_", " "), value or 0] for key, value in facts.items()])


def print_frame(title: str, frame: Any) -> None:
    """Print a DataFrame with its index."""
    rows = frame.astype(object).itertuples()
    print_table(title, [frame.index.name or "", *map(str, frame.columns)], rows)


def _cell(value: Any) -> str:
    """Control characters in a post or a label never reach the terminal."""
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case float():
            return "" if math.isnan(value) else f"{value:.3f}"
        case int():
            return f"{value:,}"
        case Mapping():
            return "\n".join(f"{_cell(key)}: {_cell(item)}" for key, item in value.items())
        case list():
            return ", ".join(map(_cell, value))
    return "".join(character if character.isprintable() else " " for character in str(value))


def print_training(metrics: Mapping[str, Any]) -> None:
    """Print the test metrics of a finished run."""
    test = metrics["test"]
    verdicts = list(dict.fromkeys(name for own in test.values() for name in own["verdicts"]))
    scores = [
        [own.get("macro_f1"), *(own["verdicts"].get(name, {}).get("macro_f1") for name in verdicts)]
        for own in test.values()
    ]
    rows = [[name, test[name]["posts"], *row] for name, row in zip(test, scores, strict=True)]
    known = [[score for score in column if score is not None] for column in zip(*scores, strict=True)]
    if any(known):
        mean = ["mean", "", *(fmean(column) if column else None for column in known)]
        header = ["dataset", "posts", "own labels", *(f"{name} verdict" for name in verdicts)]
        print_table("Test macro-F1", header, [*rows, mean])
    for name, own in test.items():
        if "classes" not in own:
            print_head(f"{name}: test metrics", own)
    if categories := metrics.get("categories"):
        keys = ["posts", "precision", "recall", "auroc", "threshold"]
        rows = [[name, *map(own.get, keys)] for name, own in categories.items()]
        print_table("Categories, on all test splits", ["category", *keys], rows)


def print_head(title: str, metrics: Mapping[str, Any]) -> None:
    """Print the metrics of any kind of task."""
    if "classes" in metrics:
        print_classes(title, metrics)
        return
    numbers = {name: value for name, value in metrics.items() if isinstance(value, float) or name == "posts"}
    print_table(title, list(numbers), [list(numbers.values())])
    if by_label := metrics.get("labels"):
        header = ["label", *next(iter(by_label.values()))]
        print_table("", header, [[label, *own.values()] for label, own in by_label.items()])


def print_classes(title: str, metrics: Mapping[str, Any]) -> None:
    """Print precision, recall and F1 for each class, and macro-F1 with its interval."""
    rows = [[label, c["posts"], c["precision"], c["recall"], c["f1"]] for label, c in metrics["classes"].items()]
    shown = "none, as the posts have one class"
    if metrics["macro_f1"] is not None:
        low, high = metrics["macro_f1_interval"]
        shown = f"{metrics['macro_f1']:.3f} (95%: {low:.3f} to {high:.3f})"
    rows.append(["macro-F1", metrics["posts"], "", "", shown])
    print_table(title, ["class", "posts", "precision", "recall", "F1"], rows)


def print_evaluation(metrics: Mapping[str, Any]) -> None:
    """Print the result of `evaluate`."""
    if metrics["judged"] == "head":
        print_head(f"{metrics['dataset']}: the head of {metrics['head']}", metrics)
    if verdict := metrics["verdict"]:
        rule = (
            f"{verdict['name']} verdict"
            if verdict["category"] == "problematic"
            else f"the category {verdict['category']}"
        )
        print_classes(f"{metrics['dataset']}: {rule}", verdict)
        keys = {
            "threshold": "threshold",
            "accuracy": "accuracy",
            "false_positive_rate": "false-positive rate",
            "auroc": "AUROC",
            "calibration_error": "calibration error",
        }
        print_table("The score", list(keys.values()), [[verdict[key] for key in keys]])
    for column, groups in metrics["by"].items():
        shown = {key: name for key, name in RATES.items() if key in next(iter(groups.values()))}
        rows = [[name, *(rates[key] for key in shown)] for name, rates in groups.items()]
        print_table(f"By {column}", [column, *shown.values()], rows)
    if errors := metrics["worst_errors"]:
        key = "score" if verdict else "answer"
        print_table("Worst errors", ["label", key, "post"], [[e["label"], e[key], e["text"][:300]] for e in errors])
    _print_left_out(metrics)


def _print_left_out(metrics: Mapping[str, Any]) -> None:
    if metrics["left_out"]:
        print_table("Left out", ["reason", "rows"], metrics["left_out"].items())


def print_adaptation(metrics: Mapping[str, Any]) -> None:
    """Print the result of `adapt`."""
    rows = []
    for stage in ("before", "after"):
        flagged = metrics[stage]["classes"]["problematic"]
        rows.append([stage, metrics[stage]["macro_f1"], flagged["precision"], flagged["recall"]])
    title = f"On {metrics['before']['posts']:,} posts, {metrics['measured']}"
    print_table(title, ["", "macro-F1", "precision", "recall"], rows)
    _print_left_out(metrics)
    if earlier := metrics["earlier_posts"]:
        print(f"{earlier:,} posts of earlier rounds count too. 'before' is the verdict without an adapted head.")
    print(f"Changed: {metrics['changed']}. The threshold is {metrics['threshold']:.3f}.")
    for name, bound in metrics["at_least"].items():
        print(f"On new posts like these, the 90% lower bound of its {name} is {math.floor(bound * 100) / 100}.")
