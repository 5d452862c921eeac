"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Model = Annotated[str, Argument(metavar="MODEL", help="A model folder, the run folder that holds one, or a hub id.")]
AnyModel = Annotated[
    str, Argument(metavar="MODEL", help="A model or run folder, or a Transformers classifier's hub id or folder.")
]
FlagOn = Annotated[
    list[str] | None, Option(help="An output of a Transformers classifier that counts; repeat it for several.")
]
ConfigFile = Annotated[Path, Argument(metavar="CONFIG", help="A YAML file.")]
NewFolder = Annotated[Path, Option("--output", "-o", help="A new folder.")]
Overrides = Annotated[list[str] | None, Argument(metavar="[key=value]...", help="Settings that override the file's.")]
DataDir = Annotated[Path | None, Option(help="Where the corpora lie. Default: $MTLHATE_DATA, else the user's cache.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
TextColumn = Annotated[str | None, Option(help="The posts' column, or a dotted path. Default: text, or similar.")]
ContextColumn = Annotated[
    str | None, Option(help="The column with what each post answers. Default: one that is named as in training.")
]
AuthorColumn = Annotated[str | None, Option(help="The column with the authors. Default: author, user or username.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="For whatever is drawn at random.")]
Head = Annotated[str | None, Option(help="A dataset of the model, whose head gives the labels. Default: the verdict.")]
LabelColumn = Annotated[str | None, Option(help="The column with the labels. Default: label.")]
Problematic = Annotated[list[str] | None, Option(help="A problematic label of the file; repeat it for several.")]
Harmless = Annotated[
    list[str] | None,
    Option(help="A harmless label of the file, or '' for a blank. With both sides named, other labels are left out."),
]
By = Annotated[list[str] | None, Option(help="A column of groups to give the error rates of; repeat it for more.")]
Category = Annotated[
    str | None, Option(help="The model's category to judge, or problematic. Default: the one that the dataset labels.")
]
Encoding = Annotated[str, Option(help="The file's text encoding. Excel writes cp1252, or utf-16 as Unicode Text.")]
Quoted = Annotated[
    bool | None,
    Option(help="Whether quotation marks enclose cells. Default: yes, but stop where they may have swallowed rows."),
]
Header = Annotated[bool, Option(help="With --no-header, the columns are column_1, column_2, ..., or just text.")]
Sheet = Annotated[str | None, Option(help="The sheet of a workbook, or the key of a table inside a JSON object.")]
Policy = Annotated[list[str] | None, Option(help="A category that makes a post problematic; repeat it for more.")]
RemoveAt = Annotated[float | None, Option(help="The score from which the added column 'action' says remove.")]
ReviewAt = Annotated[float | None, Option(help="The score from which the added column 'action' says review.")]
TrustCode = Annotated[bool, Option("--trust-code", help="Run the code that the model folder names, if any.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Verdict = Annotated[str | None, Option(help="policy, joint, mean, mv or nch. Default: the model's first.")]
Precision = Annotated[str, Option(help="fp32, bf16, fp16, int8, or auto: the fastest that keeps the verdicts.")]
