"""Which format a file name stands for."""

from pathlib import Path

TEXT_FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".txt": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
BINARY_FORMATS = {".parquet": "parquet", ".xlsx": "xlsx"}
KNOWN_SUFFIXES = f"{', '.join(TEXT_FORMATS)} (each also with .gz), {' or '.join(BINARY_FORMATS)}"


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def format_of(path: Path) -> str | None:
    if is_gzipped(path):
        return TEXT_FORMATS.get(Path(path.stem).suffix.lower())
    return (TEXT_FORMATS | BINARY_FORMATS).get(path.suffix.lower())
