"""Macro-F1 as the paper reports it, for BERT-base on its own copies of the corpora, with PubFigs-L among them."""

import pandas as pd

CORPORA = ["davidson", "waseem", "reddit", "gab", "fox", "stormfront", "hasoc2019", "hateval", "pubfigs_l"]

LEFT_OUT = pd.DataFrame.from_dict(  # table 6
    {
        "paper, nch": [0.6822, 0.3801, 0.8456, 0.8738, 0.6150, 0.6826, 0.5312, 0.6449, 0.6175],
        "paper, mv": [0.6455, 0.4048, 0.8263, 0.8660, 0.6030, 0.6771, 0.4834, 0.6315, 0.6231],
    },
    orient="index",
    columns=CORPORA,
)

TARGETED = pd.DataFrame.from_dict(  # figure 8a
    {
        "paper, single": [0.6951, 0.7216, 0.7699, 0.8621, 0.5252, 0.6063, 0.3273, 0.6340, 0.4534],
        "paper, multi-task": [0.7450, 0.7823, 0.8963, 0.9244, 0.6765, 0.7400, 0.4404, 0.7526, 0.5231],
    },
    orient="index",
    columns=CORPORA,
)
