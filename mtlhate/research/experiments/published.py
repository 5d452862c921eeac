"""The papers' figures. The first one's are for BERT-base on its own copies of the corpora and PubFigs-L."""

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

_RELATED = ["work", "target", "measure", "harmless label, where the task is binary", "reported", "paper"]

RELATED_LEFT_OUT = pd.DataFrame(  # table 5
    [
        ("Arango et al. (2019), LSTM+GBDT", "hateval", "macro_f1", "", 0.516, 0.645),
        ("Arango et al. (2019), Bi-LSTM", "hateval", "macro_f1", "", 0.541, 0.645),
        ("Swamy et al. (2019), BERT on Waseem", "davidson", "macro_f1", "", 0.5296, 0.6822),
        ("Swamy et al. (2019), BERT on Founta", "davidson", "macro_f1", "", 0.5824, 0.6822),
        ("Swamy et al. (2019), BERT on OLID", "davidson", "macro_f1", "", 0.5982, 0.6822),
        ("Swamy et al. (2019), BERT on Davidson", "waseem", "macro_f1", "", 0.6928, 0.4995),
        ("Swamy et al. (2019), BERT on Founta", "waseem", "macro_f1", "", 0.6049, 0.4995),
        ("Swamy et al. (2019), BERT on OLID", "waseem", "macro_f1", "", 0.6269, 0.4995),
    ],
    columns=_RELATED,
)

RELATED_TARGETED = pd.DataFrame(  # table 7
    [
        ("Mozafari et al. (2019)", "waseem", "weighted_f1", "", 0.88, 0.83),
        ("Mozafari et al. (2019)", "davidson", "weighted_f1", "", 0.92, 0.90),
        ("MacAvaney et al. (2019), BERT", "hateval", "macro_f1", "", 0.7452, 0.7526),
        ("MacAvaney et al. (2019), mSVM", "hateval", "macro_f1", "", 0.7481, 0.7526),
        ("Zhang and Luo (2018)", "waseem", "micro_f1", "", 0.83, 0.83),
        ("Zhang and Luo (2018)", "waseem", "macro_f1", "", 0.77, 0.78),
        ("Zhang and Luo (2018)", "davidson", "micro_f1", "", 0.94, 0.90),
        ("Zhang and Luo (2018)", "davidson", "macro_f1", "", 0.64, 0.74),
        ("Arango et al. (2019), LSTM+GBDT", "waseem", "micro_f1", "none", 0.807, 0.828),
        ("Arango et al. (2019), LSTM+GBDT", "waseem", "macro_f1", "none", 0.731, 0.802),
        ("Arango et al. (2019), Bi-LSTM", "waseem", "micro_f1", "none", 0.843, 0.828),
        ("Arango et al. (2019), Bi-LSTM", "waseem", "macro_f1", "none", 0.796, 0.802),
        ("Madukwe et al. (2020)", "davidson", "weighted_f1", "", 0.87, 0.90),
        ("Madukwe et al. (2020)", "davidson", "macro_f1", "", 0.73, 0.74),
        ("Waseem et al. (2018)", "waseem", "micro_f1", "", 0.87, 0.83),
        ("Waseem et al. (2018)", "davidson", "micro_f1", "", 0.89, 0.90),
        ("Yuan et al. (2023)", "waseem", "macro_f1", "", 0.7809, 0.7823),
        ("Yuan et al. (2023)", "davidson", "macro_f1", "", 0.7264, 0.7450),
        ("Kapil and Ekbal (2020)", "waseem", "macro_f1", "", 0.8916, 0.7823),
        ("Kapil and Ekbal (2020)", "davidson", "macro_f1", "", 0.9115, 0.7450),
    ],
    columns=_RELATED,
)

# The winners are from "OffensEval 2023" and the report of SemEval-2020 task 12.
TRACKS = {f"olid_{level}": f"English {level.upper()}" for level in "abc"}
TRACKS |= {f"offenseval2020_en_{level}": f"English {level.upper()}" for level in "abc"}
TRACKS |= {
    f"offenseval2020_{code}": name
    for code, name in {"ar": "Arabic", "da": "Danish", "el": "Greek", "tr": "Turkish"}.items()
}
_ROWS, _UNKNOWN = ["published: the winner", "published: Flan-T5-large"], float("nan")
OFFENSEVAL = {
    "OffensEval 2019": pd.DataFrame([[0.829, 0.755, 0.660], [0.793, *[_UNKNOWN] * 2]], _ROWS, list(TRACKS)[:3]),
    "OffensEval 2020": pd.DataFrame(
        [[0.9204, 0.7462, 0.7145, 0.9017, 0.8119, 0.8522, 0.8258], [0.910, *[_UNKNOWN] * 6]],
        _ROWS,
        list(TRACKS)[3:],
    ),
}
