"""An analysis as tables, figures and one page."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from mtlhate.console import stage
from mtlhate.data.posts import open_posts
from mtlhate.extras import require
from mtlhate.files import as_path, atomic, require_vacant
from mtlhate.reports.pages import drawn, write_page
from mtlhate.research.analysis import plots
from mtlhate.research.analysis.dates import UNKNOWN
from mtlhate.research.analysis.embeddings import load_encoders
from mtlhate.research.analysis.findings import COMPARED_POSTS, Analysis, Findings
from mtlhate.research.analysis.posts import read_posts
from mtlhate.research.analysis.pseudonyms import pseudonym_key
from mtlhate.research.analysis.topics import load_topics
from mtlhate.scoring.detector import Detector
from mtlhate.tables import TableOptions, write_frame

MAX_ROWS_SHOWN = 30
MAX_TERMS_SHOWN = 20
MAX_WORD_CLOUDS = 12


def analyze(
    model: str | Path,
    file: str | Path,
    output: str | Path,
    *,
    head: str | None = None,
    text_column: str | None = None,
    author_column: str | None = None,
    group_column: str | None = None,
    date_column: str | None = None,
    date_format: str | None = None,
    names: bool = False,
    topics: str | Path | None = None,
    encoder: str | None = None,
    data_dir: str | Path | None = None,
    seed: int = 0,
    device: str = "auto",
    trust_code: bool = False,
    **table_options: Any,
) -> Findings:
    """Label a file of posts, and report what the model flags: rates, terms, topics, SHAP values and embeddings.

    Args:
        model: A model folder, or the run folder that holds one.
        file: The posts.
        output: A new folder for `report.html`, each table as CSV, and each figure as PDF.
        head: The dataset whose head gives the labels. By default the verdict does.
        text_column: The column with the posts, if it has no usual name.
        author_column: The column with the authors, if it has no usual name. "" skips it.
        group_column: The column with a group, such as a party, if it is not `group`. "" skips it.
        date_column: The column with the dates, if it has no usual name. "" skips it.
        date_format: A `strptime` format, where the dates leave doubt.
        names: Whether to show the authors' names instead of pseudonyms.
        topics: A YAML file of keyword lists. By default the paper's six topics are used.
        encoder: The pretrained encoder, if the one that the model names is not at hand.
        data_dir: Where the model's own datasets lie.
        seed: The seed for the samples. The pseudonyms do not depend on it.
        device: Where the model runs: auto, cpu, cuda or cuda:N.
        trust_code: Whether to run the code of a custom task or head.
        **table_options: `encoding`, `quoted`, `header` and `sheet`, as for `read_columns`.

    Returns:
        The findings that the report shows, as DataFrames.

    Example:
        >>> findings = analyze("runs/open/model", "posts.csv", "findings", group_column="party")
        >>> findings.rates["group"]
    """
    require("analysis")
    output = as_path(output)
    require_vacant(output)
    keywords = load_topics(topics)
    key = None if names else pseudonym_key()
    detector = Detector.load(model, device=device, trust_code=trust_code)
    table = open_posts(file, {"text": text_column}, TableOptions(**table_options), detector.model.datasets.values())
    posts = read_posts(table, {"author": author_column, "group": group_column, "date": date_column}, date_format)
    encoders = load_encoders(detector, encoder)

    analysis = Analysis(detector, posts, head, keywords, key, seed)
    analysis.count_labels()
    analysis.count_terms()
    analysis.explain()
    analysis.map_embeddings(encoders)
    analysis.compare_datasets(data_dir)
    with atomic(output) as draft:
        _write_tables(analysis.findings, draft)
        _write_page_and_figures(analysis.findings, draft)
    return analysis.findings


def _write_tables(findings: Findings, folder: Path) -> None:
    terms = {label: counts.rename_axis("term").to_frame("count") for label, counts in findings.terms.items()}
    tables = {
        **{f"rates-{by}": table.rename_axis(by) for by, table in findings.rates.items()},
        "terms": pd.concat(terms, names=["label"]),
        "shap": findings.shap,
        "hopkins": findings.hopkins.rename_axis(["kind", "name"]),
        **{f"similarity-{side}": table.rename_axis("(dataset)") for side, table in findings.similarity.items()},
    }
    for name, table in tables.items():
        write_frame(folder / f"{name}.csv", table.round(6).reset_index())


@stage("Drawing the figures")
def _write_page_and_figures(findings: Findings, folder: Path) -> None:
    rates = _rates_to_show(findings)
    hopkins = findings.hopkins.set_axis([f"{kind}: {name}" for kind, name in findings.hopkins.index])
    figures = _draw_figures(findings, rates, hopkins.drop(columns="posts").dropna())
    for name, figure in figures.items():
        (folder / f"{name}.pdf").write_bytes(drawn(figure, "pdf"))
    write_page(
        folder / "report.html",
        "research/analysis/report.html",
        title="What the model sees in these posts",
        findings=findings,
        flagged=[label for label, is_flagged in findings.labels.items() if is_flagged],
        rates=rates,
        percent=_as_percentages,
        terms=_ranked_terms(findings),
        hopkins=hopkins,
        compared=COMPARED_POSTS,
        figures=figures,
    )


def _rates_to_show(findings: Findings) -> dict[str, pd.DataFrame]:
    """The page shows every month, but only the authors, groups and topics with the most posts."""
    shown = {}
    for by, table in findings.rates.items():
        if by == "all" or (table.index == UNKNOWN).all():
            continue
        shown[by] = table if by == "month" else table.nlargest(MAX_ROWS_SHOWN, "posts")
    return shown


def _as_percentages(rates: pd.DataFrame) -> pd.DataFrame:
    return rates.assign(**{name: rates[name].map("{:.2%}".format) for name in ("rate", "low", "high")})


def _ranked_terms(findings: Findings) -> pd.DataFrame:
    columns = {
        label: pd.Series([f"{term} ({count:,})" for term, count in counts[:MAX_TERMS_SHOWN].items()])
        for label, counts in findings.terms.items()
    }
    return pd.DataFrame(columns).rename(index=lambda rank: rank + 1)


def _draw_figures(findings: Findings, rates: dict[str, pd.DataFrame], hopkins: pd.DataFrame) -> dict[str, Figure]:
    """Draw each figure that there is anything to draw for."""
    colours = plots.label_colours(findings.labels)
    figures = {}
    for by, table in rates.items():
        figures[f"by-{by}"] = plots.timeline(table) if by == "month" else plots.intervals(table)
    if terms := [(label, counts) for label, counts in findings.terms.items() if len(counts)]:
        figures["terms"] = plots.word_clouds(dict(terms[:MAX_WORD_CLOUDS]), colours)
    if len(findings.shap):
        figures["shap"] = plots.shap_bars(findings.shap)
    if len(hopkins):
        figures["hopkins"] = plots.hopkins(hopkins)
    if findings.projections:
        figures["umap"] = plots.densities(findings.projections, colours, findings.projected_by)
    if findings.similarity:
        figures["similarity"] = plots.heat_maps(findings.similarity)
    return figures
