"""mtlhate datasets ..."""

from typing import Annotated

import typer

from mtlhate.cli import options
from mtlhate.cli.output import print_facts, print_json, print_table

app = typer.Typer(no_args_is_help=True, help="List, fetch and check datasets.")

Names = Annotated[list[str], typer.Argument(metavar="NAME...", help="Names of datasets, or a config for all of its.")]


@app.command("list")
def show(data_dir: options.DataDir = None, as_json: options.AsJson = False) -> None:
    """Show the built-in datasets and those of installed plug-ins."""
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


@app.command()
def fetch(names: Names, data_dir: options.DataDir = None, as_json: options.AsJson = False) -> None:
    """Download datasets from their publishers."""
    from mtlhate import fetch_datasets

    folders = fetch_datasets(names, data_dir=data_dir)
    if as_json:
        print_json(folders)


@app.command()
def check(names: Names, data_dir: options.DataDir = None, as_json: options.AsJson = False) -> None:
    """Count rows, labels, lengths, dropped rows, duplicates and overlap."""
    from mtlhate import check_datasets

    report = check_datasets(names, data_dir=data_dir)
    if as_json:
        print_json(report)
        return
    for name, facts in report.items():
        sides = facts.pop("sides")
        print_facts({key: value for key, value in facts.items() if key != "labels"}, name)
        rows = [[label, side, count] for side, counts in sides.items() for label, count in counts.items()]
        print_table("", ["label", "side", "rows"], rows)
