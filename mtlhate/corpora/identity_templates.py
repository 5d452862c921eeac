"""Jigsaw's sentence templates, which show whether an identity term alone moves a verdict."""

import re

import pandas as pd

from mtlhate.data.dataset import DatasetModule
from mtlhate.data.downloads import Download
from mtlhate.tables import read_columns

PUBLISHER = "https://raw.githubusercontent.com/conversationai/unintended-ml-bias-analysis"
FILE = "en_sentence_templates.csv"


class IdentityTemplates(DatasetModule):
    """The same harmless and toxic sentences, written once with each of fifty identity terms."""

    language = "English"
    citation = "Jigsaw, Sentence Templates, after Dixon et al. (2018)"
    terms = "CC BY 4.0"
    classes = ("toxic", "nontoxic")
    problematic = ("toxic",)
    test_only = True
    breakdown = ("term", "template")
    folder_name = "identity-templates"
    downloads = (
        Download(
            FILE,
            f"{PUBLISHER}/9c7d91aaa53406a362354661a93e07956d95e59a/sentence_templates/{FILE}",
            "sha256:8ed7d07f61000a95a2e18747b8f1fbf43d75257cd342cddef1f3533254374633",
        ),
    )

    def read(self) -> pd.DataFrame:
        """Add each sentence's `term`, and its `frame`: the sentence without the term.

        The file has no column for the term, but the sentences "I am ..." list them all.
        Sentences about occupations have no term.
        """
        posts = read_columns(self.folder / FILE, {"text": "phrase", "label": "toxicity", "template": "template"})
        terms = posts["text"].str.extract(r"^I am (.+)")[0].dropna()
        parts = posts["text"].str.extract(rf"^(.*? )({'|'.join(map(re.escape, terms))})( is \w+|)$").fillna("")
        return posts.assign(term=parts[1], frame=parts[0] + parts[2])
