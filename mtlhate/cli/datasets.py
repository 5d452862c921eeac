"""mtlhate datasets ..."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mtlhate.cli import options
from mtlhate.cli.output import print_json, print_table

if TYPE_CHECKING:
    from mtlhate.data.dataset import DatasetModule

app = typer.Typer(no_args_is_help=True, help="List, fetch and check datasets.")

Names = Annotated[list[str], typer.Argument(metavar="NAME...", help="Names of datasets, or a config for all of its.")]


@app.command("list")
def list_datasets(data_dir: options.DataDir = None, as_json: options.AsJson = False) -> None:
    """Show the built-in datasets and those of installed plug-ins."""
    from mtlhate.config.schema import default_data_dir
    from mtlhate.data.survey import catalogue

    folder = data_dir or default_data_dir()
    entries = catalogue(folder)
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
    from mtlhate.data import survey

    datasets, _ = _create(names, data_dir)
    survey.fetch([dataset for dataset in datasets if dataset.downloads or dataset.files])
    if as_json:
        print_json({dataset.name: {"folder": str(dataset.folder)} for dataset in datasets})


@app.command()
def check(names: Names, data_dir: options.DataDir = None, as_json: options.AsJson = False) -> None:
    """Count rows, labels, lengths, dropped rows, duplicates and overlap."""
    from mtlhate.data import survey

    datasets, settings = _create(names, data_dir)
    report = survey.check(datasets, *settings)
    if as_json:
        print_json(report)
        return
    for name, facts in report.items():
        print_table(name, ["", ""], [[key.replace("_", " "), value or 0] for key, value in facts.items()])


def _create(names: list[str], data_dir: Path | None) -> tuple[list["DatasetModule"], tuple[str, int]]:
    """The datasets, and the cleaning and seed that go with them."""
    from mtlhate.config import load_config
    from mtlhate.data import registry

    is_config = len(names) == 1 and Path(names[0]).suffix.lower() in (".yaml", ".yml")
    config = load_config(names[0] if is_config else {"datasets": names})
    folder = data_dir or Path(config.data_dir)
    datasets = [registry.create(name, settings, folder) for name, settings in config.datasets.items()]
    return datasets, (config.model.cleaning, config.seed)
