"""mtlhate datasets ..."""

from typing import Annotated

import typer

from mtlhate.cli import options
from mtlhate.cli.output import print_facts, print_json, print_table
from mtlhate.cli.registering import add_commands

SUMMARY = "List, download and check datasets."
app = typer.Typer(no_args_is_help=True, help=f"{SUMMARY}\n\nExample: mtlhate datasets fetch davidson")
SHOWN_AS = {"duplicates": "exact copies", "conflicts": "label conflicts"}

Names = Annotated[
    list[str],
    typer.Argument(metavar="NAME", help="The names of datasets, or one config, which stands for all of its datasets."),
]


def run_list(data_dir: options.DataDir = None, as_json: options.AsJson = False) -> None:
    """List the built-in corpora and the datasets of installed plug-ins, and show which are on disk.

    Example:
      mtlhate datasets list
    """
    from mtlhate import list_datasets
    from mtlhate.config.schema import default_data_dir

    folder = data_dir or default_data_dir()
    entries = list_datasets(data_dir=folder)
    if as_json:
        print_json(entries)
        return
    keys = ["language", "labels", "problematic", "citation", "terms", "on_disk", "fetchable"]
    rows = [[name, *(entry[key] for key in keys)] for name, entry in entries.items() if "error" not in entry]
    print_table(f"Datasets in {folder}", ["name", *(key.replace("_", " ") for key in keys)], rows)
    if broken := [[name, entry["error"]] for name, entry in entries.items() if "error" in entry]:
        print_table("Broken plug-ins", ["name", "error"], broken)


def fetch(names: Names, data_dir: options.DataDir = None, as_json: options.AsJson = False) -> None:
    """Download corpora from their publishers.

    Example:
      mtlhate datasets fetch davidson hatecheck
      mtlhate datasets fetch experiments/open.yaml
    """
    from mtlhate import fetch_datasets

    folders = fetch_datasets(names, data_dir=data_dir)
    if as_json:
        print_json(folders)


def check(names: Names, data_dir: options.DataDir = None, as_json: options.AsJson = False) -> None:
    """Prepare datasets as training would, and count their labels, splits, duplicates and dropped rows.

    Example:
      mtlhate datasets check davidson fox
      mtlhate datasets check job.yaml
    """
    from mtlhate import check_datasets

    report = check_datasets(names, data_dir=data_dir)
    if as_json:
        print_json(report)
        return
    for name, facts in report.items():
        sides = facts.pop("sides")
        print_facts({SHOWN_AS.get(key, key): value for key, value in facts.items() if key != "labels"}, name)
        rows = [[label, side, count] for side, counts in sides.items() for label, count in counts.items()]
        print_table("", ["label", "side", "rows"], rows)


add_commands(app, run_list, fetch, check)
