"""Which options a family of rules takes, and why it takes no others."""

from collections.abc import Mapping

from cutline.messages import Message, Part

COMMON_OPTIONS = frozenset(
    {"data", "direction", "zero_division", "method", "subject_to", "drop_missing", "by", "joint"}
    | {"confidence_level", "n_resamples", "rng", "alongside", "classes", "score_pair"}
    | {"checks_fit", "wants_intervals"}
)
ROW_OPTIONS = COMMON_OPTIONS | {"sample_weight", "frequency", "groups", "time", "cv"}

_OF_LABELS = "it is about a row's several labels"
_OF_ALARMS = "it is for alarms on events in time"
_OF_A_LONG_TABLE = "it is for a table with a line for each row and label"

# Why an option is refused, unless the family has a reason of its own. The last three keys stand
# for ``method="prior"``, a guarantee with ``groups``, and a limit on a gap.
REASONS: Mapping[str, str] = {
    "per_label": "there are no labels or categories to give a threshold each",
    "per_row": "it is for a row's several labels, or for a row's own costs",
    "min_labels": _OF_LABELS,
    "max_labels": _OF_LABELS,
    "row_id": _OF_A_LONG_TABLE,
    "label_name": _OF_A_LONG_TABLE,
    "pos_label": "no one class is the positive one",
    "prevalence": "one share of positives describes only rows of two classes",
    "combine": "it joins several scores for two classes",
    "order": "it is for ordered classes that are cut from one score",
    "background": "it leaves one of several classes out of an average",
    "otherwise": "it takes the place of one of several classes that each have a score",
    "hold": _OF_ALARMS,
    "quiet": _OF_ALARMS,
    "plan": "a plan chooses rows by one score, for two classes",
    "joint": "groups share a budget at one probability, which takes a threshold on one score",
    "per_group": "it is for limits on the gaps between thresholds on one score",
    "prior": "the share of positives is the best cut only for one probability a decision",
    "clusters": "its tests count rows, and not whole groups",
    "gaps": "the search for equal rates moves one threshold in each group",
}
GIVE_TO_EVALUATE = "Tune without it, and give it to evaluate on new rows."


def refusal_of(what: Part, subject: str, reason: str, remedy: Part) -> Message:
    return Message(what, f" does not apply to {subject}: {reason}. ", remedy)
