import pandas as pd

from mtlhate.corpora.groups import shared_groups
from mtlhate.corpora.publishers import HUGGING_FACE, published
from mtlhate.data.dataset import DatasetModule

PUBLISHER = (
    f"{HUGGING_FACE}/ucberkeley-dlab/measuring-hate-speech/resolve/5468f6e118396646b02a2f691e771f6b6d9502ea/data"
)
CHECKSUMS = {
    "train-00000-of-00001.parquet": "0d65ce8cfb857f5db90e74ce295067bba7473fe12115715f9dd18d2a5f87e976",
}
ITEMS = ("insult", "humiliate", "dehumanize", "violence", "genocide")
AGREE = 3  # on the items' scale from 0, "strongly disagree", to 4, "strongly agree"
HATEFUL_SCORE = 0.5  # the publisher's bound


class MeasuringHateSpeech(DatasetModule):
    """Comments from YouTube, Reddit and Twitter. The file has a row for each annotator of each comment.

    `hate` follows the publisher's score. Each other label is the share of annotators who agreed with that survey item.
    """

    language = "English"
    citation = "Kennedy, Bacon, Sahn and von Vacano (2020); Sachdeva et al. (2022), NLPerspectives"
    terms = "CC BY 4.0"
    task_type = "multilabel"
    classes = label_columns = ("hate", *ITEMS)
    problematic = ("hate",)
    categories = {"hate": ["hate"], "threat": ["violence", "genocide"]}  # its insults are those of groups alone
    target_column = "targets"
    downloads = published(PUBLISHER, CHECKSUMS)

    def read(self) -> pd.DataFrame:
        votes = pd.read_parquet(self.folder / self.downloads[0].file)
        answers = (votes[list(ITEMS)] >= AGREE).assign(hate=votes["hate_speech_score"] > HATEFUL_SCORE)
        shares = answers.groupby(votes["comment_id"]).mean()
        by_comment = votes.groupby("comment_id")
        chosen = by_comment[list(votes.filter(regex="^target_"))].mean() > 0.5
        names = chosen.columns.str.removeprefix("target_")
        targets = pd.Series([shared_groups(names[row]) for row in chosen.to_numpy()], chosen.index)
        return shares.assign(text=by_comment["text"].first(), targets=targets.where(shares["hate"] == 1, ""))
