"""What a rule remembers of how it was tuned, and the checksum that shows if that still holds."""

import json
import math
import re
import zlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from cutline.data.containers import ScorePair, ScoreTable
from cutline.data.values import Label
from cutline.errors import InputError, share, warn
from cutline.measures import Counts, Measure, ZeroDivision, find_measure
from cutline.measures.catalogue import COVERAGE, RISK
from cutline.measures.goal import Method
from cutline.messages import Message
from cutline.rules.codec import ADDED_LATER
from cutline.rules.summary import ScoreSummary

EDITED = {
    "code": "edited",
    "message": (
        "The rule's file was edited after tuning, so its figures and any guarantee were for "
        "another rule. Evaluate it for its own."
    ),
    "grave": False,
}


# The fields of a record that say how a rule reads its scores, and so what it decides.
DECIDING = ("score_column", "score_pair", "pos_label", "pos_index", "category_ids", "nested")
# Older files have a checksum that leaves out the whole record, or none.
FIRST_TO_COVER_INPUTS = 4


def checksum_of(content: dict[str, Any], deciding: Collection[str] = DECIDING) -> int:
    """Of what decides. Another program may reorder the keys, or write 1.0 as 1."""

    def without_figures(fields: dict[str, Any]) -> dict[str, Any]:
        record = fields.pop("tuning", None)
        if deciding and isinstance(record, dict):
            fields["tuning"] = {name: record.get(name) for name in deciding}
        return fields

    decision = json.loads(json.dumps(content), object_hook=without_figures, parse_int=float)
    return zlib.crc32(json.dumps(decision, sort_keys=True).encode())


def has_record(content: object) -> bool:
    """Whether a file's content, or any rule inside it, has figures that an edit would falsify."""
    if isinstance(content, dict):
        return bool(content.get("tuning")) or any(map(has_record, content.values()))
    return isinstance(content, list) and any(map(has_record, content))


def without_checksum(content: dict[str, Any], version: int) -> dict[str, Any]:
    """A file's content without its checksum. If that does not fit, each record says so."""
    rest = {key: value for key, value in content.items() if key != "checksum"}
    if version >= FIRST_TO_COVER_INPUTS:
        is_intact = content.get("checksum") == checksum_of(rest)
    else:
        is_intact = content.get("checksum") in (None, checksum_of(rest, deciding=()))
    return rest if is_intact else dict(json.loads(json.dumps(rest), object_hook=_marked))


def _marked(content: dict[str, Any]) -> dict[str, Any]:
    if isinstance(content.get("tuning"), dict):
        lost = dict.fromkeys(("guarantee", "cost_ratio", "summary"))
        content["tuning"] |= lost | {"findings": [EDITED]}
    return content


@dataclass(frozen=True)
class Finding:
    """Something that the user should know.

    Attributes
    ----------
    code : str
        A stable name, for programs. The page on findings lists them.
    message : str
        What was found and what to do about it, for people.
    grave : bool
        Whether it was also issued as a `CutlineWarning`.

    Examples
    --------
    >>> [finding.code for finding in cutline.tune([0, 1], [0.2, 0.9]).findings]
    ['few_positives']
    """

    code: str
    message: str
    grave: bool = False
    # The message with its parts, for the command line. A saved finding has only the text.
    worded = ""
    # The group, band or system that it is about, if any.
    subject = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "worded", self.message)
        object.__setattr__(self, "message", str(self.message))

    def about(self, subject: str) -> "Finding":
        """The same finding, said of one segment, band or system."""
        finding = replace(self, message=Message(f"{subject}: ", self.worded or self.message))
        object.__setattr__(finding, "subject", subject)
        return finding


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """Put grave findings first, and merge those of one code on several groups or systems."""
    kinds: dict[object, list[Finding]] = {}
    for finding in sorted(findings, key=lambda candidate: not candidate.grave):
        kinds.setdefault(
            (finding.code, finding.grave, finding.subject != "" or finding.message), []
        ).append(finding)
    return [_standing_for(*alike) for alike in kinds.values()]


def _standing_for(first: Finding, *others: Finding) -> Finding:
    subjects = [
        name for name in dict.fromkeys(other.subject for other in others) if name != first.subject
    ]
    if not subjects:
        return first
    more = f", and {len(subjects) - 3:,} more" if len(subjects) > 3 else ""
    likewise = f" Likewise: {', '.join(subjects[:3])}{more}."
    return replace(first, message=Message(first.worded or first.message, likewise))


def warn_of(findings: Iterable[Finding]) -> None:
    """Issue each kind of grave finding as a warning."""
    for finding in merged(finding for finding in findings if finding.grave):
        warn(finding.worded or finding.message, finding.code)


@dataclass(frozen=True)
class Tuning:
    """The question that a rule answers, and the rows that it was asked of.

    Attributes
    ----------
    measure, method, zero_division, constraints, guarantee, prevalence
        What `tune` was asked for. The measure and the constraints are text.
    value : float
        The measure on the tuning rows, and so optimistic.
    counts : Counts
        The confusion matrix there; for many labels or classes, summed over them.
    rows, dropped : int
        How many rows were used, and how many were left out on request.
    weighted : bool
        Whether they had weights.
    pos_label
        The class that is flagged; None for many labels or classes.
    label_column, score_column : str or None
        The columns, or patterns of columns, if they were given by name.
    score_range : tuple of float
        The least and the greatest score.
    undefined : int
        How many values (one, or one a label or row) were 0/0 and fell to ``zero_division``.
    cost_ratio : float or None
        How many false alarms the rule treats as worth one miss.
    findings : tuple of Finding
        What the user should know.
    measure_saved : bool
        Whether the measure's name is enough to get it back. It is not for your own measure.
    labelled : int or None
        With a plan or partial labels, how many of the rows had labels. The value and the counts
        are then estimates for all the rows, and NaN where unknown.
    joint : bool
        Whether several thresholds were chosen together, for a goal on all their decisions.
    best_possible : float or None
        If so, a value that no thresholds can beat on the tuning rows, where the search knows one.
        It equals ``value`` if the search was exact.
    summary : ScoreSummary or None
        For one threshold on one score, what `monitor` holds new scores against.
    changed : int or None
        From `carry_over`: how many decisions differ from the old rule's on the rows it was given.
    score_pair : object or None
        If it was given a score for each of two classes: how it makes one score of them.
    background : label or None
        The class that was left out of the average.
    pos_index : int or None
        If high scores stand for one of two classes: its position among them, once sorted.
    category_ids : tuple of (str, label)
        For detections in COCO's or YOLO's files: the name of each category's id.
    file_format : {"coco", "yolo", "trec"} or None
        The format of the detections or rankings, if they were read from such files.
    bit_depth : {8, 16} or None
        That of the maps, if they held whole numbers as pictures do.
    nested : tuple of tuple of str
        The path of each column that is a field of an object, as ``result.score`` is.

    Examples
    --------
    >>> tuning = cutline.tune([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9]).tuning
    >>> tuning.measure, tuning.rows, tuning.score_range
    ('f1', 4, (0.1, 0.9))
    """

    measure: str
    method: Method
    value: float
    counts: Counts
    rows: int
    dropped: int
    weighted: bool
    pos_label: Label | None
    label_column: str | None
    score_column: str | None
    score_range: tuple[float, float]
    zero_division: ZeroDivision
    undefined: int
    constraints: tuple[str, ...]
    guarantee: float | None
    prevalence: float | None
    cost_ratio: float | None
    findings: tuple[Finding, ...]
    measure_saved: bool = field(default=True, metadata=ADDED_LATER)
    labelled: int | None = field(default=None, metadata=ADDED_LATER)
    joint: bool = field(default=False, metadata=ADDED_LATER)
    best_possible: float | None = field(default=None, metadata=ADDED_LATER)
    # Engines bin scores in their own ways, so equal rules may have slightly different summaries.
    summary: ScoreSummary | None = field(
        default=None, repr=False, compare=False, metadata=ADDED_LATER
    )
    changed: int | None = field(default=None, metadata=ADDED_LATER)
    score_pair: ScorePair | None = field(default=None, repr=False, metadata=ADDED_LATER)
    background: Label | None = field(default=None, metadata=ADDED_LATER)
    pos_index: int | None = field(default=None, repr=False, metadata=ADDED_LATER)
    category_ids: tuple[tuple[str, Label], ...] = field(
        default=(), repr=False, metadata=ADDED_LATER
    )
    file_format: str | None = field(default=None, repr=False, metadata=ADDED_LATER)
    bit_depth: int | None = field(default=None, repr=False, metadata=ADDED_LATER)
    nested: tuple[tuple[str, ...], ...] = field(default=(), repr=False, metadata=ADDED_LATER)

    def __post_init__(self) -> None:
        sizes = (*self.counts.cells, self.rows, self.dropped, self.undefined)
        # With partial labels, the cells on one side of the threshold may be unknown.
        known = (size for size in sizes if not (self.labelled and math.isnan(size)))
        if not all(0 <= size < math.inf for size in known):
            raise InputError("A rule's record has a count that is negative, or no number.")
        if not self.score_range[0] <= self.score_range[1]:
            raise InputError("A rule's score_range must run from the least score to the greatest.")
        for name in ("guarantee", "prevalence"):
            if getattr(self, name) is not None:
                share(name, getattr(self, name))

    def pair_for(self, table: ScoreTable) -> ScorePair | None:
        """How to read a score for each of two classes, if it is plain which was tuned on."""
        if self.pos_index is None and self.score_pair is None:
            return None
        return ScorePair.assumed(table, self.pos_label, self.pos_index)

    @property
    def is_stale(self) -> bool:
        """Whether the figures are another rule's: this one was carried over, or edited by hand."""
        return self.changed is not None or any(
            finding.code == EDITED["code"] for finding in self.findings
        )

    @property
    def is_about_answers(self) -> bool:
        """Whether a flag means that the model answers, as under ``coverage`` or ``risk``."""
        names = (self.measure, *(re.split("[<>]", text)[0] for text in self.constraints))
        return COVERAGE.name in names or RISK.name in names

    def saved_measure(self) -> Measure | None:
        """The measure that was tuned for, or None if only its name is known."""
        try:
            measure = find_measure(self.measure)
        except InputError:
            return None
        is_of_one_matrix = not (measure.average or measure.needs_bands or self.pos_label is None)
        if not is_of_one_matrix or self.changed is not None or math.isnan(self.counts.total):
            return measure if self.measure_saved else None
        # Format 1 did not say whose measure it was, but for two classes its value tells.
        value = measure(self.counts.at_prevalence(self.prevalence), self.zero_division)
        agrees = np.isclose(value, self.value, rtol=1e-9, equal_nan=True)
        return measure if self.measure_saved and agrees else None


class ScoreSource(NamedTuple):
    """Where a rule finds its scores: a column or pattern, a pair in it, or several columns."""

    column: str | None = None
    pair: ScorePair | None = None
    columns: tuple[str, ...] | None = None


def blank_record(pos_label: Label | None) -> Tuning:
    """For a rule that was made by hand."""
    return Tuning(
        measure="f1",
        method="exact",
        value=math.nan,
        counts=Counts(0, 0, 0, 0),
        rows=0,
        dropped=0,
        weighted=False,
        pos_label=pos_label,
        label_column=None,
        score_column=None,
        score_range=(0, 0),
        zero_division=0,
        undefined=0,
        constraints=(),
        guarantee=None,
        prevalence=None,
        cost_ratio=None,
        findings=(),
        changed=0,
    )
