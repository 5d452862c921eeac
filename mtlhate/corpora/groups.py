"""One set of names for the targeted groups, which each corpus labels in words of its own."""

from collections.abc import Iterable

# For each group, its names in HateXplain, HatemojiBuild, ToxiGen and Measuring Hate Speech, in lower case.
NAMES = {
    "arab": "arab middle_east race_middle_eastern",
    "asian": "asian indian chinese asi asiman asiwom ind indwom race_asian",
    "black": "african black bla blaman blawom race_black",
    "disabled": "disability dis mental_dis physical_dis",
    "hispanic": "hispanic hisp mex mexwom mexican latino race_latinx",
    "indigenous": "indigenous indig indigwom abo native_american race_native_american",
    "jewish": "jewish jew religion_jewish",
    "lgbt": (
        "homosexual bisexual asexual lgbtq lgbtqa gay gayman gaywom bis trans sexuality_bisexual sexuality_gay"
        " sexuality_lesbian gender_non_binary gender_transgender_men gender_transgender_women"
        " gender_transgender_unspecified"
    ),
    "migrants": "refugee immig ref asy for origin_immigrant origin_migrant_worker origin_undocumented",
    "muslim": "islam muslim mus muswom religion_muslim",
    "white": "caucasian race_white",
    "women": "women wom blawom muswom asiwom indwom indigwom mexwom sikhwom gender_women",
}


def shared_groups(names: Iterable[str]) -> str:
    """Returns the groups that a corpus's own names stand for, between commas, or "other" if there is none of ours."""
    own = {name.lower().partition(".")[0] for name in names} - {"none"}  # "asi.east" is a kind of "asi"
    groups = [group for group, known in NAMES.items() if not own.isdisjoint(known.split())]
    if own and not groups:
        return "other"
    return ", ".join(groups)
