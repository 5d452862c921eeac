"""mtlhate evaluate"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mtlhate.cli import options
from mtlhate.cli.output import print_evaluation, print_json, print_table
from mtlhate.console import log

SHOWN_CHARACTERS = 300


def evaluate(
    model: options.AnyModel,
    dataset: Annotated[
        str, Argument(metavar="DATASET|FILE", help="The name of a dataset, or a file of labelled posts.")
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", help="Also write a report to this HTML file. It quotes posts.")
    ] = None,
    prevalence: Annotated[
        float | None, Option(help="Also give the precision if this share of posts is problematic, such as 0.02.")
    ] = None,
    against: Annotated[
        str | None, Option(help="Another model to compare with, on the posts that neither was trained on.")
    ] = None,
    against_flag_on: Annotated[list[str] | None, Option(help="The same as --flag-on, for the other model.")] = None,
    against_verdict: Annotated[str | None, Option(help="The same as --verdict, for the other model.")] = None,
    against_policy: Annotated[list[str] | None, Option(help="The same as --policy, for the other model.")] = None,
    data_dir: options.DataDir = None,
    as_json: options.AsJson = False,
    text_column: options.TextColumn = None,
    context_column: options.ContextColumn = None,
    label_column: Annotated[
        list[str] | None, Option(help="The column with the labels, if it is not 'label'. Repeat it to name several.")
    ] = None,
    problematic: options.Problematic = None,
    harmless: options.Harmless = None,
    by: options.By = None,
    errors: Annotated[
        int, Option(min=0, help="How many of the worst errors to show, and of the posts on which two models differ.")
    ] = 5,
    category: options.Category = None,
    head: Annotated[
        str | None, Option(help="Measure the head of this dataset of the model, instead of the verdict.")
    ] = None,
    flag_on: options.FlagOn = None,
    verdict: options.Verdict = None,
    policy: options.Policy = None,
    precision: options.Precision = "fp32",
    device: options.Device = "auto",
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = None,
    header: options.Header = True,
    sheet: options.Sheet = None,
    trust_code: options.TrustCode = False,
) -> None:
    """Measure a model on labelled posts that it was not trained on, or compare it with another model.

    Example:
      mtlhate evaluate runs/open/model hatecheck
      mtlhate evaluate runs/open/model labelled.csv --problematic remove -o evaluation.html
      mtlhate evaluate runs/new/model labelled.csv --problematic remove --against runs/old/model
    """
    from mtlhate import evaluate

    result = evaluate(
        model,
        dataset,
        against=against or None,
        output=output,
        title=f"Evaluation of {model}" + (f" against {against}" if against else ""),
        prevalence=prevalence,
        data_dir=data_dir,
        text_column=text_column,
        context_column=context_column,
        label_column=label_column,
        problematic=problematic or (),
        harmless=harmless or (),
        by=by or (),
        errors=errors,
        category=category,
        head=head,
        flag_on=flag_on or (),
        verdict=verdict,
        policy=policy or (),
        against_flag_on=against_flag_on or (),
        against_verdict=against_verdict,
        against_policy=against_policy or (),
        precision=precision,
        device=device,
        trust_code=trust_code,
        encoding=encoding,
        quoted=quoted,
        header=header,
        sheet=sheet,
    )
    if as_json:
        print_json(result)
    else:
        print_evaluation(result)
        if against:
            _print_comparison(result, model, against, errors)
        if prevalence:
            _print_expectation([(model, result), *([(against, result["against"])] if against else [])], prevalence)
    if output:
        log.info("Wrote %s", output)


def _print_comparison(result: Mapping[str, Any], model: str, against: str, shown: int) -> None:
    comparison, both = result["comparison"], [(model, result), (against, result["against"])]
    metric, posts = comparison["metric"], (result["verdict"] or result)["posts"]
    if result["verdict"]:
        keys = ["name", "macro_f1", "recall", "false_positive_rate", "auroc"]
        header = ["model", "judged by", "macro-F1", "recall", "false-positive rate", "AUROC"]
        rows = [[name, *(own["verdict"][key] for key in keys)] for name, own in both]
    else:
        header, rows = ["model", "head", metric], [[name, own["head"], own[metric]] for name, own in both]
    print_table(f"On the same {posts:,} posts", header, rows)

    difference = ""
    if comparison["difference"] is not None and comparison["interval"]:
        low, high = comparison["interval"]
        difference = f"{comparison['difference']:+.3f} (95%: {low:+.3f} to {high:+.3f})"
    test = "McNemar's p" if result["verdict"] else "sign test's p"
    row = [difference, comparison["better"], comparison["worse"], f"{comparison['p_value']:.2g}"]
    print_table("The first against the other", [f"difference in {header[2]}", "better on", "worse on", test], [row])

    for side, is_better in (("worse", False), ("better", True)):
        changed = [post for post in comparison["changed"] if post["better"] == is_better][:shown]
        rows = [
            [post["label"], post["answer"], post["other_answer"], post["text"][:SHOWN_CHARACTERS]] for post in changed
        ]
        if rows:
            print_table(f"Where the first is {side}", ["label", "first", "other", "post"], rows)


def _print_expectation(results: list[tuple[str, Mapping[str, Any]]], prevalence: float) -> None:
    rows = []
    for name, result in results:
        expected = result["at_prevalence"]
        low, high = expected["precision_interval"]
        rows.append([name, expected["flag_rate"], expected["precision"], f"{low:.3f} to {high:.3f}"])
    title = f"If {100 * prevalence:g}% of your posts are problematic"
    print_table(title, ["model", "share flagged", "precision", "95% interval"], rows)
