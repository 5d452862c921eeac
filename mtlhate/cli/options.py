"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Model = Annotated[
    str, Argument(metavar="MODEL", help="A model folder, the run folder that holds one, or a Hugging Face hub id.")
]
AnyModel = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A model folder, a run folder or a Hugging Face hub id. It can also be any Transformers classifier.",
    ),
]
FlagOn = Annotated[
    list[str] | None,
    Option(help="For a Transformers classifier: an output that makes a post problematic. Repeat it to name several."),
]
ConfigFile = Annotated[Path, Argument(metavar="CONFIG", help="A YAML file that names the datasets and settings.")]
NewFolder = Annotated[Path, Option("--output", "-o", help="The folder to create for the result.")]
Overrides = Annotated[
    list[str] | None,
    Argument(metavar="key=value", help="Settings that override the config's, such as trainer.max_epochs=3."),
]
DataDir = Annotated[
    Path | None,
    Option(help="The folder that holds the corpora. The default is $MTLHATE_DATA, or else your cache folder."),
]
AsJson = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
TextColumn = Annotated[
    str | None,
    Option(
        help="The column with the posts, or the dotted path of a nested one. The default is 'text' or a similar name."
    ),
]
ContextColumn = Annotated[
    str | None,
    Option(help="The column with the text that each post replies to. The default is the name used in training."),
]
AuthorColumn = Annotated[
    str | None, Option(help="The column with the authors. The default is 'author', 'user' or 'username'.")
]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The seed for everything that is drawn at random.")]
Head = Annotated[
    str | None, Option(help="Use the head of this dataset of the model, instead of the model's overall verdict.")
]
LabelColumn = Annotated[str | None, Option(help="The column with the labels. The default is 'label'.")]
Problematic = Annotated[
    list[str] | None, Option(help="A label in the file that counts as problematic. Repeat it to name several.")
]
Harmless = Annotated[
    list[str] | None,
    Option(
        help="A label in the file that counts as harmless, or '' for an empty cell. Repeat it to name several. If you "
        "name both sides, posts with any other label are left out."
    ),
]
By = Annotated[
    list[str] | None, Option(help="Give the error rates for each value of this column. Repeat it to name several.")
]
Category = Annotated[
    str | None,
    Option(
        help="The model's category to measure, or 'problematic' for its verdict. The default is the category that the "
        "dataset's labels stand for."
    ),
]
Encoding = Annotated[
    str, Option(help="The file's text encoding. Excel saves CSV as cp1252, and Unicode Text as utf-16.")
]
Quoted = Annotated[
    bool | None,
    Option(
        help="Whether quotation marks enclose cells. By default they do, but reading stops with an error if a stray "
        "one seems to have merged rows."
    ),
]
Header = Annotated[
    bool,
    Option(
        help="Whether the first row names the columns. Without a header they are called column_1, column_2 and so on, "
        "and a single column is called text."
    ),
]
Sheet = Annotated[str | None, Option(help="The sheet of a workbook, or the key of a table inside a JSON object.")]
Policy = Annotated[
    list[str] | None, Option(help="A category that makes a post problematic, such as hate. Repeat it to name several.")
]
RemoveAt = Annotated[float | None, Option(help="Add the column 'action', which says 'remove' from this score upwards.")]
ReviewAt = Annotated[float | None, Option(help="Add the column 'action', which says 'review' from this score upwards.")]
TrustCode = Annotated[
    bool, Option("--trust-code", help="Allow the model to run the custom Python code that its folder names.")
]
Device = Annotated[str, Option(help="Where the model runs: cpu, cuda or cuda:N. With auto, a GPU is preferred.")]
Verdict = Annotated[
    str | None,
    Option(help="The verdict rule: policy, joint, mean, mv, nch or adapted. The default is the model's first."),
]
Precision = Annotated[
    str,
    Option(help="The number format: fp32, bf16, fp16 or int8. With auto, it is the fastest that keeps the verdicts."),
]
