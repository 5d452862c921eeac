"""The names of the files that an annotation command writes."""

from collections.abc import Sequence
from pathlib import Path

from mtlhate.errors import OutputError
from mtlhate.files import as_path
from mtlhate.tables import check_output


def output_paths(
    output: str | Path, default_name: str, endings: Sequence[str], inputs: Sequence[str | Path | None]
) -> list[Path]:
    """Return the output table's path, and for each ending a path beside it. None of them may be an input.

    If `output` is a folder, the table in it gets the default name.
    """
    table = as_path(output)
    if table.is_dir() or not table.suffix:
        table /= default_name
    check_output(table)
    stem = Path(table.name.removesuffix(".gz")).stem
    paths = [table, *(table.with_name(stem + ending) for ending in endings)]
    sources = [as_path(source) for source in inputs if source]
    for path in paths:
        if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
            raise OutputError(f"{path} is an input file. Choose another name for the output.")
    return paths
