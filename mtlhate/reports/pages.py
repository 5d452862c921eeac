"""What every report shares: its templates, colours and axes."""

import base64
import io
import warnings
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mtlhate.errors import ConfigError
from mtlhate.files import require_writable, write_text

COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c6d31", "#000000"]


def plain(text: Any, longest: int = 40) -> str:
    """Return a user's text as a short label that Matplotlib shows as it is."""
    shown = "".join(filter(str.isprintable, str(text)))
    shown = shown if len(shown) <= longest else f"{shown[: longest - 1]}…"
    return shown.replace("$", r"\$")  # or Matplotlib would read it as mathematics


def tidy(axes: Axes, grid: Any = "y") -> Axes:
    """Give axes the light frame and grid that all reports use."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_axisbelow(True)
    axes.grid(axis=grid, color="0.9")
    return axes


def drawn(figure: Figure, form: str) -> bytes:
    """Return a figure as the bytes of an SVG or PDF file, the same on every run."""
    image = io.BytesIO()
    with warnings.catch_warnings(), matplotlib.rc_context({"pdf.fonttype": 42, "svg.hashsalt": ""}):
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # the tables have the text
        figure.savefig(image, format=form, dpi=200, metadata={"Date" if form == "svg" else "CreationDate": None})
    return image.getvalue()


def require_page(path: Path) -> None:
    """Fail before the work, unless a report can be written as this file."""
    if path.suffix.lower() != ".html" or path.is_dir():
        raise ConfigError(f"The report is one page, so --output must be a file that ends in .html, not {path}.")
    require_writable(path)


def write_page(path: Path, template: str, **content: Any) -> None:
    """One file, with its figures inside and all text escaped."""
    templates = jinja2.Environment(loader=jinja2.PackageLoader("mtlhate", "."), autoescape=True)
    templates.filters["cell"] = _cell
    templates.filters["image"] = lambda figure: (
        f"data:image/svg+xml;base64,{base64.b64encode(drawn(figure, 'svg')).decode()}"
    )
    write_text(path, templates.get_template(template).render(**content))


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.3f}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value)
