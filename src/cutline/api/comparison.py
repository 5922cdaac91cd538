"""What `compare` returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, overload

from cutline.inference.baseline import Profile
from cutline.inference.differences import Difference
from cutline.inference.estimate import Estimate, Sampling
from cutline.measures import Goal
from cutline.messages import counted, format_value, joined, listed, quoted
from cutline.report.explorer import Explorer
from cutline.report.pictures import estimate_bars, overlaid
from cutline.report.result import Result
from cutline.report.summary import Grid, Picture, Summary
from cutline.report.words import PARTS, class_name, sentence_case
from cutline.rules import BaseRule, Finding
from cutline.rules.codec import to_plain_object
from cutline.rules.sql import shortest

RETUNING = (
    "The gap's interval is wider than the systems' own, since it also allows for other rows giving "
    "other thresholds."
)


@dataclass(frozen=True)
class Flips:
    """Decisions on which one system is right and the other wrong.

    Attributes
    ----------
    total, first_right, second_right : int
        How many there are, and on how many of them each system is the right one.

    Examples
    --------
    >>> y = [0, 0, 1, 1] * 20
    >>> result = cutline.compare(y, {"a": [1, 2, 3, 4] * 20, "b": [1, 3, 2, 4] * 20})
    >>> result["a", "b"].flips
    Flips(total=20, first_right=20, second_right=0)
    """

    total: int
    first_right: int
    second_right: int


@dataclass(frozen=True)
class Pair:
    """Two systems. ``given`` is ``tuned`` plus ``thresholding``.

    Attributes
    ----------
    first, second : str
        Their names. Each gap is the first's value minus the second's.
    tuned : Difference
        The gap on unseen rows when both are tuned alike: what a stronger model earns.
    given : Difference or None
        The gap at each system's own threshold; None if none were given.
    thresholding : Difference or None
        The rest: what cleverer thresholding added.
    flips : Flips
        At their own thresholds if given, else at the tuned ones.
    roc_auc : Difference or None
        For one score and two classes: which ranks better, by the paired DeLong test.

    Examples
    --------
    >>> y = [0, 0, 1, 1] * 20
    >>> result = cutline.compare(y, {"a": [1, 2, 3, 4] * 20, "b": [1, 3, 2, 4] * 20})
    >>> result["a", "b"].tuned.value > 0
    True
    """

    first: str
    second: str
    tuned: Difference
    given: Difference | None
    thresholding: Difference | None
    flips: Flips
    roc_auc: Difference | None = None

    def _parts(self) -> Iterator[tuple[str, Difference]]:
        """The gaps that there are, each with its attribute's name."""
        return ((part, found) for part in PARTS if (found := getattr(self, part)))


@dataclass(frozen=True)
class System:
    """One of the systems compared.

    Attributes
    ----------
    rule : BaseRule
        Tuned on all rows.
    tuned : Estimate
        Its value on unseen rows, when tuned as all the others were.
    given : Estimate or None
        Its value at its own threshold, if one was given.
    roc_auc : float or None
        For one score and two classes, the area under its ROC curve.
    broken : tuple of str
        The requirements that its own threshold misses on these rows, in words.

    Examples
    --------
    >>> y = [0, 0, 1, 1] * 20
    >>> result = cutline.compare(y, {"a": [1, 2, 3, 4] * 20, "b": [1, 3, 2, 4] * 20})
    >>> result["a"].rule.threshold
    3.0
    """

    rule: BaseRule
    tuned: Estimate
    given: Estimate | None
    _profile: Profile | None
    roc_auc: float | None = None
    broken: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The threshold and the two values, as plain JSON values."""
        content = {"threshold": self.rule.threshold, "tuned": self.tuned, "given": self.given}
        return to_plain_object(content | {"roc_auc": self.roc_auc, "broken": self.broken})


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Systems on the same rows. ``result["a"]`` is a `System` and ``result["a", "b"]`` a `Pair`.

    Attributes
    ----------
    systems : dict of System
        By name.
    pairs : tuple of Pair
        Every two of them.
    findings : tuple of Finding
        Each system's, under its name.
    rows : int
        How many rows they share.

    Examples
    --------
    >>> y = [0, 0, 1, 1] * 20
    >>> result = cutline.compare(y, {"a": [1, 2, 3, 4] * 20, "b": [1, 3, 2, 4] * 20})
    >>> result.summary().headline
    'Tuned alike, "a" has a better F1 than "b"'
    """

    systems: Mapping[str, System]
    pairs: tuple[Pair, ...]
    findings: tuple[Finding, ...]
    rows: int
    _goal: Goal
    _sampling: Sampling

    _made_by: ClassVar[str] = "compare"

    @overload
    def __getitem__(self, key: str) -> System: ...
    @overload
    def __getitem__(self, key: tuple[str, str]) -> Pair: ...
    def __getitem__(self, key: str | tuple[str, str]) -> System | Pair:
        if isinstance(key, str):
            return self.systems[key]
        for pair in self.pairs:
            if {pair.first, pair.second} == set(key):
                return pair if pair.first == key[0] else _reversed(pair)
        raise KeyError(f"No pair {key}: the systems are {listed(self.systems)}.")

    def _ipython_key_completions_(self) -> list[str]:
        return list(self.systems)

    def _content(self) -> dict[str, object]:
        return {
            "measure": self._goal.measure.name,
            "rows": self.rows,
            "systems": dict(self.systems),
            "pairs": self.pairs,
            "confidence_level": self._sampling.confidence_level,
            "zero_division": self._goal.zero_division,
            "findings": self.findings,
        }

    def _numbers(self) -> dict[str, float | Estimate | None]:
        measure = self._goal.measure.name
        numbers: dict[str, float | Estimate | None] = {}
        for name, system in self.systems.items():
            numbers |= {f"{name}/{measure}": system.tuned, f"{name}/roc_auc": system.roc_auc}
        return numbers | {
            f"{pair.first}-{pair.second}/{measure}": pair.tuned for pair in self.pairs
        }

    def _records(self) -> list[dict[str, object]]:
        return [
            {"first": pair.first, "second": pair.second, "gap": part} | vars(found)
            for pair in self.pairs
            for part, found in pair._parts()
        ]

    def summary(self) -> Summary:
        """The two best systems in words, and all of them in tables."""
        ranked = sorted(self.systems, key=lambda n: -self._goal.measure.sign * self[n].tuned.value)
        top = self[ranked[0], ranked[1]]
        measure = self._goal.measure.words
        first, second = map(quoted, ranked[:2])
        if top.tuned.pvalue < 1 - self._sampling.confidence_level:
            headline = f"Tuned alike, {first} has a better {measure} than {second}"
        else:
            headline = f"Tuned alike, {first} and {second} show no clear difference in {measure}"
        gap = f"{top.tuned}, {_pvalue_in_words(top.tuned)}"
        values = " against ".join(format_value(self[name].tuned.value) for name in ranked[:2])
        sentences = [
            f"On {counted(self.rows, self._goal.unit or 'row')}, expect {values}: a gap of {gap}."
        ]
        if top.given and top.thresholding:
            sentences.append(
                f"At their own thresholds it is {format_value(top.given.value)}: the scores "
                f"account for {format_value(top.tuned.value)} and thresholding for "
                f"{format_value(top.thresholding.value)}."
            )
        sentences += [
            f"At its own threshold, {quoted(name)} does not keep to {joined(system.broken)}, so "
            f"its {measure} there is no fair match."
            for name, system in self.systems.items()
            if system.broken
        ]
        flips = counted(top.flips.total, "decision")
        # A whole image or query is seldom without a fault, so to count those says little.
        if not self._goal.unit:
            sentences.append(
                f"At {'their own' if top.given else 'the tuned'} thresholds they differ on "
                f"{flips}: {first} is right on "
                f"{top.flips.first_right:,} and {second} on {top.flips.second_right:,}."
            )
        sentences += self._which_ranks_better(top)
        grids = [self._systems_grid(), self._gaps_grid()]
        widths = (self[name].tuned.high - self[name].tuned.low for name in ranked[:2])
        notes = [RETUNING] if top.tuned.high - top.tuned.low > sum(widths) else []
        return Summary(headline, sentences, grids, self.findings, notes)

    def _which_ranks_better(self, pair: Pair) -> Iterator[str]:
        if (gap := pair.roc_auc) is None:
            return
        areas = " against ".join(
            format_value(self[name].roc_auc or 0) for name in (pair.first, pair.second)
        )
        better = quoted(pair.first if gap.value > 0 else pair.second)
        is_clear = gap.pvalue < 1 - self._sampling.confidence_level
        outcome = f"{better} ranks the rows better" if is_clear else "neither clearly ranks better"
        test = f"DeLong's test, {_pvalue_in_words(gap)}"
        yield f"Over all thresholds, {outcome}: ROC AUC {areas} ({test})."

    def _explorers(self) -> list[Explorer]:
        return [
            Explorer(
                f"Try other thresholds for {name}",
                system._profile,
                name,
                class_name(system.rule.pos_label),
                system.rule,
                system.rule.tuning,
            )
            for name, system in self.systems.items()
            if system._profile and system.rule.tuning
        ]

    def _pictures(self) -> Iterator[Picture]:
        measure = self._goal.measure
        words = sentence_case(measure.words)
        tuned = {name: system.tuned for name, system in self.systems.items()}
        yield estimate_bars(f"{words}, tuned alike", tuned, measure)
        if as_given := {
            name: system.given for name, system in self.systems.items() if system.given
        }:
            yield estimate_bars(f"{words} at their own thresholds", as_given, measure)
        yield from overlaid(
            {name: system._profile for name, system in self.systems.items() if system._profile}
        )

    def _systems_grid(self) -> Grid:
        rows = [
            [name, *(str(value) for value in (system.tuned, system.given) if value)]
            for name, system in self.systems.items()
        ]
        measure = sentence_case(self._goal.measure.words)
        title = f"{measure} of each system, with its {self._sampling.interval_name}"
        header = ["", *PARTS.values()][: len(rows[0])]
        thresholds = [system.rule.threshold for system in self.systems.values()]
        if all(isinstance(threshold, int | float) for threshold in thresholds):
            header.append("tuned threshold")
            rows = [
                [*row, shortest(threshold)] for row, threshold in zip(rows, thresholds, strict=True)
            ]
        return Grid(title, header, rows)

    def _gaps_grid(self) -> Grid:
        rows = []
        for pair in self.pairs:
            gaps = {PARTS[part]: gap for part, gap in pair._parts()}
            for what, gap in (
                gaps | ({"in ROC AUC": pair.roc_auc} if pair.roc_auc else {})
            ).items():
                name = f"{pair.first} minus {pair.second}, {what}"
                rows.append([name, format_value(gap.value), gap.span, _pvalue_in_words(gap)])
        title = "Gaps" + (f", adjusted for {len(self.pairs)} pairs" if len(self.pairs) > 1 else "")
        return Grid(title, ["", "gap", self._sampling.interval_name, ""], rows)


def _pvalue_in_words(gap: Difference) -> str:
    return "p < 0.001" if gap.pvalue < 0.001 else f"p = {gap.pvalue:.2g}"


def _reversed(pair: Pair) -> Pair:
    flips = Flips(pair.flips.total, pair.flips.second_right, pair.flips.first_right)
    gaps = -pair.tuned, pair.given and -pair.given, pair.thresholding and -pair.thresholding
    return Pair(pair.second, pair.first, *gaps, flips, pair.roc_auc and -pair.roc_auc)
