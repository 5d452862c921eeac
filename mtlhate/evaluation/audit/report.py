"""An audit as one HTML page. It holds rates and the names of groups, but no post."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mtlhate.data.targets import describe_sides
from mtlhate.evaluation.audit import burial, summary
from mtlhate.evaluation.audit.sets import SETS
from mtlhate.reports.pages import write_page


def write_report(result: Mapping[str, Any], path: Path, title: str) -> None:
    """Write the page for what `audit` returns."""
    content = {"result": result, "built_in": SETS, "summary": summary, "buried_in": burial.WORDS}
    write_page(path, "evaluation/audit/report.html", title=title, describe_sides=describe_sides, **content)
