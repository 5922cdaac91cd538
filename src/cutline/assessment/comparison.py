"""The result of `compare`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, overload

from cutline.assessment.estimate import Estimate, Sampling
from cutline.assessment.profile import Profile
from cutline.display.blocks import Grid, Summary, number
from cutline.display.shown import Shown
from cutline.errors import counted, listed, quoted
from cutline.measures.goal import Goal
from cutline.rules.record import Finding

PARTS = {"tuned": "tuned alike", "given": "at own thresholds", "thresholding": "from thresholding"}


@dataclass(frozen=True)
class Difference(Estimate):
    """The first system's value minus the second's. With several pairs, the interval is widened
    by Bonferroni's rule and the p-value adjusted by Holm's."""

    pvalue: float


@dataclass(frozen=True)
class Flips:
    """Decisions on which one system is right and the other wrong."""

    total: int
    first_right: int
    second_right: int


@dataclass(frozen=True)
class Pair:
    """Two systems. ``given`` is ``tuned`` plus ``thresholding``.

    Attributes
    ----------
    tuned
        The gap on unseen rows when both are tuned alike: what a stronger model earns.
    given
        The gap at each system's own threshold; None if none were given.
    thresholding
        The rest: what cleverer thresholding added.
    flips
        At their own thresholds if given, else at the tuned ones.
    """

    first: str
    second: str
    tuned: Difference
    given: Difference | None
    thresholding: Difference | None
    flips: Flips

    def parts(self) -> Iterator[tuple[str, Difference]]:
        return ((part, found) for part in PARTS if (found := getattr(self, part)))


@dataclass(frozen=True)
class System:
    """A system's rule tuned on all rows, and its value tuned alike and at its own threshold."""

    rule: Any
    tuned: Estimate
    given: Estimate | None
    profile: Profile | None

    def to_dict(self) -> dict[str, Any]:
        threshold = getattr(self.rule, "threshold", None)
        return {"threshold": threshold, "tuned": self.tuned, "given": self.given}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Shown):
    """Systems on the same rows. ``result["a"]`` is a `System` and ``result["a", "b"]`` a `Pair`."""

    systems: Mapping[str, System]
    pairs: tuple[Pair, ...]
    findings: tuple[Finding, ...]
    rows: int
    goal: Goal
    sampling: Sampling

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

    def to_dict(self) -> dict[str, Any]:
        return {
            "measure": self.goal.measure.name,
            "rows": self.rows,
            "systems": dict(self.systems),
            "pairs": self.pairs,
            "confidence_level": self.sampling.confidence_level,
            "zero_division": self.goal.zero_division,
            "findings": self.findings,
        }

    def _records(self) -> list[dict[str, Any]]:
        return [
            {"first": pair.first, "second": pair.second, "gap": part} | vars(found)
            for pair in self.pairs
            for part, found in pair.parts()
        ]

    def summary(self) -> Summary:
        ranked = sorted(self.systems, key=lambda n: -self.goal.measure.sign * self[n].tuned.value)
        top, measure = self[ranked[0], ranked[1]], self.goal.measure.name
        first, second = quoted(top.first), quoted(top.second)
        if top.tuned.pvalue < 1 - self.sampling.confidence_level:
            headline = f"Tuned alike, {first} has a better {measure} than {second}"
        else:
            headline = f"Tuned alike, {first} and {second} show no clear difference in {measure}"
        sentences = [f"On {counted(self.rows, 'row')}, the gap is {top.tuned}, {_p(top.tuned)}."]
        if top.given and top.thresholding:
            sentences.append(
                f"At their own thresholds it is {number(top.given.value)}: the scores account for "
                f"{number(top.tuned.value)} and thresholding for {number(top.thresholding.value)}."
            )
        sentences.append(
            f"They differ on {counted(top.flips.total, 'decision')}: {first} is right on "
            f"{top.flips.first_right:,} and {second} on {top.flips.second_right:,}."
        )
        return Summary(
            headline, sentences, [self._systems_grid(), self._gaps_grid()], self.findings
        )

    def _systems_grid(self) -> Grid:
        rows = [
            [name, *(str(value) for value in (system.tuned, system.given) if value)]
            for name, system in self.systems.items()
        ]
        title = f"{self.goal.measure.name} of each system, with its {self.sampling.interval_name}"
        return Grid(title, ["", *PARTS.values()][: len(rows[0])], rows)

    def _gaps_grid(self) -> Grid:
        rows = [
            [
                f"{pair.first} minus {pair.second}, {PARTS[part]}",
                number(gap.value),
                gap.span,
                _p(gap),
            ]
            for pair in self.pairs
            for part, gap in pair.parts()
        ]
        title = "Gaps" + (f", adjusted for {len(self.pairs)} pairs" if len(self.pairs) > 1 else "")
        return Grid(title, ["", "gap", self.sampling.interval_name, ""], rows)


def _p(gap: Difference) -> str:
    return "p < 0.001" if gap.pvalue < 0.001 else f"p = {gap.pvalue:.2g}"


def _reversed(pair: Pair) -> Pair:
    def negated(gap: Any) -> Any:
        return gap and Difference(-gap.value, -gap.high, -gap.low, gap.pvalue)

    flips = Flips(pair.flips.total, pair.flips.second_right, pair.flips.first_right)
    gaps = negated(pair.tuned), negated(pair.given), negated(pair.thresholding)
    return Pair(pair.second, pair.first, *gaps, flips)
