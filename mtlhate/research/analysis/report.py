"""A model and a file of posts, as tables, figures and one page."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from mtlhate.extras import require
from mtlhate.files import as_path, atomic, require_vacant
from mtlhate.reports.pages import drawn, write_page
from mtlhate.research.analysis import plots, space
from mtlhate.research.analysis.findings import COMPARED, Examination, Findings
from mtlhate.research.analysis.posts import UNKNOWN, read_posts
from mtlhate.research.analysis.words import load_topics
from mtlhate.scoring.detector import Detector
from mtlhate.tables import write_frame
from mtlhate.tables.posts import open_posts

SHOWN_ROWS, SHOWN_TERMS, SHOWN_CLOUDS = 30, 20, 12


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
    encoding: str = "utf-8",
    quoted: bool = True,
) -> Findings:
    """Write `report.html` into a new folder, with each table as CSV and each figure as PDF."""
    require("analysis")
    require_vacant(output := as_path(output))
    keywords = load_topics(topics)
    detector = Detector.load(model, device=device)
    table = open_posts(file, {"text": text_column}, encoding, quoted, detector.model.datasets.values())
    posts = read_posts(table, {"author": author_column, "group": group_column, "date": date_column}, date_format)
    encoders = space.encoders(detector, encoder)
    examination = Examination(detector, posts, head, names, seed)
    examination.count(keywords)
    examination.explain()
    examination.map_embeddings(encoders)
    examination.compare_datasets(data_dir)
    with atomic(output) as draft:
        _write(examination.findings, draft, pseudonyms=examination.pseudonymous)
    return examination.findings


def _write(findings: Findings, folder: Path, pseudonyms: bool) -> None:
    terms = pd.concat(
        {label: own.rename_axis("term").to_frame("count") for label, own in findings.terms.items()}, names=["label"]
    )
    tables = {f"rates-{by}": table.rename_axis(by) for by, table in findings.rates.items()}
    tables |= {"terms": terms, "shap": findings.shap, "hopkins": findings.hopkins.rename_axis(["kind", "name"])}
    tables |= {f"similarity-{side}": table.rename_axis("(dataset)") for side, table in findings.similarity.items()}
    for name, table in tables.items():
        write_frame(folder / f"{name}.csv", table.round(6).reset_index())

    rates = {
        by: table if by == "month" else table.nlargest(SHOWN_ROWS, "posts")
        for by, table in findings.rates.items()
        if by != "all" and (table.index != UNKNOWN).any()
    }
    hopkins = findings.hopkins.set_axis([f"{kind}: {name}" for kind, name in findings.hopkins.index])
    figures = _figures(findings, rates, hopkins.drop(columns="posts").dropna())
    for name, figure in figures.items():
        (folder / f"{name}.pdf").write_bytes(drawn(figure, "pdf"))
    ranked = {
        label: pd.Series([f"{term} ({count:,})" for term, count in own[:SHOWN_TERMS].items()])
        for label, own in findings.terms.items()
    }
    write_page(
        folder / "report.html",
        "research/analysis/report.html",
        title="What the model sees in these posts",
        findings=findings,
        flagged=[label for label, flag in findings.labels.items() if flag],
        pseudonyms=pseudonyms,
        rates=rates,
        percent=percent,
        terms=pd.DataFrame(ranked).rename(index=lambda place: place + 1),
        hopkins=hopkins,
        compared=COMPARED,
        figures=figures,
    )


def percent(rates: pd.DataFrame) -> pd.DataFrame:
    return rates.assign(**{name: rates[name].map("{:.2%}".format) for name in ("rate", "low", "high")})


def _figures(findings: Findings, rates: dict[str, pd.DataFrame], hopkins: pd.DataFrame) -> dict[str, Figure]:
    """Each one that there is anything to draw for."""
    colours = plots.label_colours(findings.labels)
    figures = {f"by-{by}": (plots.timeline if by == "month" else plots.intervals)(table) for by, table in rates.items()}
    if terms := [(label, own) for label, own in findings.terms.items() if len(own)]:
        figures["terms"] = plots.clouds(dict(terms[:SHOWN_CLOUDS]), colours)
    if len(findings.shap):
        figures["shap"] = plots.shap_bars(findings.shap)
    if len(hopkins):
        figures["hopkins"] = plots.hopkins(hopkins)
    if findings.maps:
        figures["umap"] = plots.densities(findings.maps, colours)
    if findings.similarity:
        figures["similarity"] = plots.heat_maps(findings.similarity)
    return figures
