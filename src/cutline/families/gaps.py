"""Thresholds under limits on the gaps between groups: one for each group, or one for everyone."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from cutline.arrays import Indices
from cutline.data.binary import OneScoreData
from cutline.data.checked import CheckedData
from cutline.data.values import Label
from cutline.errors import InfeasibleError
from cutline.families.base import Tuned, record
from cutline.families.findings import check_sample_size
from cutline.families.groups import JointGroups
from cutline.families.support import GIVE_TO_EVALUATE, refusal_of
from cutline.inference.baseline import stacked
from cutline.inference.estimate import Sampling
from cutline.measures import CATALOGUE, Counts, Goal, Measure
from cutline.measures.goal import PRIOR
from cutline.messages import Message, Option, format_value, listed, quoted
from cutline.report.summary import Chart, Display, Grid, Mark, Scale
from cutline.report.words import sentence_case
from cutline.rules import BaseRule, Finding, Rule
from cutline.rules.groups import GroupRule
from cutline.search.by_key import KeySearch
from cutline.search.exact import place_threshold
from cutline.search.gaps import GapSearch, chance_of_holding, limits_of
from cutline.search.refusal import ON_THESE_ROWS, refusal, unmet, unproven
from cutline.search.smooth import expect
from cutline.tally.disclosure import MIN_GROUP_ROWS
from cutline.tally.tally import Tally

# The cuts of all groups that windows are tried on: for the best on these rows, and for new ones.
EXACT_CUTS = 6500
FEWER_CUTS = 1500
LEAST_CUTS = 30
# The least margin that keeps the gaps is sought up to so many standard errors, in so many halvings.
WIDEST_MARGIN = 4.0
HALVINGS = 5
# The thresholds are chosen where the rows flatter them, so a gap's posterior risk must be lower
# than a test's level. In simulation, this share of it keeps the promise.
SHARE_OF_RISK = 0.75
ALLOWANCES = 8
# A price under so many standard errors is called noise.
NOISE_ERRORS = 2
# A rule is of little use if it keeps less than this of what one threshold gains over no scores.
LEAST_SHARE_OF_GAIN = 0.2


class Solution(NamedTuple):
    """A threshold for each group, its counts, and whether no others are better on these rows."""

    thresholds: list[float]
    groups: Counts
    is_exact: bool


# From a margin in standard errors, to the best solution that has it, if there is any.
WithMargin: TypeAlias = Callable[[float], Solution | None]


def _holds(found: Solution, goal: Goal) -> bool:
    chance = chance_of_holding(found.groups, found.thresholds, goal) if goal.gaps else 1
    return chance >= 1 - SHARE_OF_RISK * goal.margin_risk


def _even_cuts(tally: Tally, most: int) -> Indices:
    if len(tally) <= most:
        return np.arange(len(tally) + 1)
    counts = tally.counts
    even = (
        cumulative.searchsorted(np.linspace(0, cumulative[-1], most // 2))
        for cumulative in (counts.tp, counts.fp)
    )
    return np.unique(np.concatenate([*even, [len(tally)]]))


class WithinGaps(JointGroups):
    """The measure is of all rows. Other constraints are for each group, unless ``joint`` is set."""

    @property
    def takes_lazy(self) -> bool:
        return False

    def conflicts(self) -> Iterator[Message]:
        if self.goal.method == "prior":
            yield Message(PRIOR, " fixes the cut in advance, so it keeps to no gap. Leave it out.")
        if self.goal.guarantee is not None:
            reason = "no exact test covers thresholds that were set to make rates agree"
            subject = "thresholds under gaps between groups"
            yield refusal_of(Option("guarantee"), subject, reason, GIVE_TO_EVALUATE)
        for constraint in self.goal.gaps:
            if any(rate.average or rate.needs_bands for rate in constraint.gap.rates):
                yield Message(
                    f"{constraint} cannot be tuned for. Limit the gap in a rate such as fpr."
                )
            if not constraint.asks_for_better:
                yield Message(f"{constraint} asks for the groups to differ. Swap >= and <=.")

    def _solve(self, data: OneScoreData, goal: Goal, most: int) -> Solution:
        parts = data.filled_segments.values()
        tallies = [part.source.finest().facing(descending=goal.descending) for part in parts]
        if goal.gaps and goal.constraints:
            goal = replace(goal, margin_risk=goal.margin_risk / 2)
        searches = self._each_its_own if goal.per_group else self._one_for_all
        with_margin = searches(data, tallies, goal, most)
        if (found := with_margin(0.0)) is None:
            if goal.with_margin:
                self._solve(data, replace(goal, method="exact"), most)  # It may say why.
                raise unproven(goal)
            rule = "set of thresholds" if goal.per_group else "single threshold"
            raise unmet(goal, rule, is_certain=False, remedy="Relax it.")
        if goal.method != "smooth" or _holds(found, goal):
            return found
        safe = []
        narrow, wide = 0.0, WIDEST_MARGIN
        for _ in range(HALVINGS):
            margin = (narrow + wide) / 2
            found = with_margin(margin)
            if found and not _holds(found, goal):
                narrow = margin
            else:
                wide = margin
                safe += [found] if found else []
        if not safe:
            raise unproven(goal, remedy=self._for_small_groups(data))
        return safe[-1]

    def _for_small_groups(self, data: OneScoreData) -> str:
        parts = data.filled_segments
        smallest = min(parts, key=lambda name: parts[name].n_counted)
        return f"Label more of the small groups, such as {quoted(smallest)}, or merge them."

    def _each_its_own(
        self, data: OneScoreData, tallies: Sequence[Tally], goal: Goal, most: int
    ) -> WithMargin:
        are_all = sum(map(len, tallies)) <= most
        cuts_per_group = most if are_all else max(min(most, FEWER_CUTS) // len(tallies), LEAST_CUTS)
        kept = [_even_cuts(tally, cuts_per_group) for tally in tallies]
        seen = aimed = [tally.counts.at(cuts) for tally, cuts in zip(tallies, kept, strict=True)]
        if goal.method == "smooth":
            keys = [
                key
                for key, part in enumerate(data.by_segment.values())
                if len(part.source.overview())
            ]
            curves = KeySearch(
                data.segment_sources(descending=goal.descending), data.scale, goal, keys
            )
            thinned = (tally.merged(cuts[:-1]) for tally, cuts in zip(tallies, kept, strict=True))
            aimed = [(curves.expect(coarse) or coarse).counts for coarse in thinned]

        def with_margin(margin: float) -> Solution | None:
            search = GapSearch(seen, aimed, goal, margin)
            if (places := search.best()) is None:
                return None
            cuts = [int(group_cuts[place]) for group_cuts, place in zip(kept, places, strict=True)]
            every = [tally.counts for tally in tallies]
            if not are_all and most == EXACT_CUTS:
                cuts = GapSearch(every, every, goal).ascended(cuts)
            pairs = zip(tallies, cuts, strict=True)
            thresholds = [place_threshold(tally, cut, data.scale) for tally, cut in pairs]
            groups = stacked(list(map(Counts.at, every, cuts)))
            return Solution(thresholds, groups, are_all and search.is_exact(places))

        return with_margin

    def _one_for_all(
        self, data: OneScoreData, tallies: Sequence[Tally], goal: Goal, most: int
    ) -> WithMargin:
        whole = data.source.finest().facing(descending=goal.descending)
        kept = _even_cuts(whole, most * most // 10 // len(tallies) if most == EXACT_CUTS else most)
        # Each cut is named by the last score that it flags.
        lasts = np.r_[np.inf if goal.descending else -np.inf, whole.low][kept]
        seen = [tally.counts.at(tally.cut_at(lasts)) for tally in tallies]
        expected = None
        if goal.method == "smooth":
            expected = goal.merit(expect(whole.merged(kept[:-1]), data.scale).counts)

        def with_margin(margin: float) -> Solution | None:
            merits = GapSearch(seen, seen, goal, margin).merits([np.arange(len(kept))] * len(seen))
            if merits.max() == -np.inf:
                return None
            if expected is not None:
                merits = np.where(merits > -np.inf, expected, -np.inf)
            best = int(merits.argmax())
            threshold = place_threshold(whole, int(kept[best]), data.scale)
            groups = stacked([counts.at(best) for counts in seen])
            return Solution([threshold] * len(seen), groups, len(kept) > len(whole))

        return with_margin

    def _check_useful(self, data: OneScoreData, total: Counts) -> Iterator[Finding]:
        """Flagging nobody, or everybody, closes most gaps, and needs no scores."""
        goal = self.family.plain_goal
        counts = self.family.overview(data).counts
        ends = counts.at([0, -1])
        merits = np.where(goal.feasible(ends), goal.merit(ends), -np.inf)
        if not goal.gaps or merits.max() == -np.inf:
            return
        trivial = merits.max() + goal.measure.slack(merits.max())
        gain = goal.merit(total) - trivial
        if gain > max(LEAST_SHARE_OF_GAIN * (goal.merit(counts).max() - trivial), 0):
            return
        cause = (
            f"The best rule that keeps to {goal.requirements_in_words} has "
            f"{'little' if gain > 0 else 'no'} better {goal.measure.words} than flagging "
            f"{('nobody', 'everybody')[merits.argmax()]}."
        )
        if goal.method == "smooth" and gain <= 0:
            free = self._solve(data, _allowing(goal, [None] * len(goal.gaps)), FEWER_CUTS)
            if goal.merit(free.groups.map(np.sum)) > trivial:
                raise refusal(cause, Message(self._for_small_groups(data), " ", ON_THESE_ROWS))
        yield Finding("gap_too_narrow", f"{cause} Allow a wider gap, or merge small groups.", True)

    def fit(self, data: CheckedData) -> Tuned[BaseRule]:
        assert isinstance(data, OneScoreData)
        data.require_both_classes()
        goal = self.family.plain_goal
        parts = data.filled_segments
        if goal.method == "smooth":
            _require_enough_rows(parts, goal)
        solution = self._solve(data, goal, EXACT_CUTS if goal.method == "exact" else FEWER_CUTS)
        total = solution.groups.map(np.sum)
        value = float(goal.value(total))
        findings = [
            *check_sample_size(self.family.overview(data)),
            *self._check_useful(data, total),
            *_check_groups(list(parts), solution, goal),
        ]
        undefined = math.isnan(goal.measure(total))
        tuning = record(data, self.goal, total, value, undefined, findings)
        tuning = replace(
            tuning, joint=goal.joint, best_possible=value if solution.is_exact else None
        )
        if not goal.per_group:
            return Tuned(
                self.family.summarised(self.family.choice_at(data, solution.thresholds[0]), tuning)
            )
        group_rules = [
            self._own_rule(part, threshold, solution.groups.at(place))
            for place, (part, threshold) in enumerate(
                zip(parts.values(), solution.thresholds, strict=True)
            )
        ]
        # A group that was not seen is treated as the typical row is.
        typical = np.quantile(
            solution.thresholds, 0.5, weights=solution.groups.total, method="inverted_cdf"
        )
        fallback = Rule(float(typical), direction=goal.direction)
        pooled = self.family.summarised(self.family.choice_at(data, fallback.threshold), tuning)
        groups = tuple(zip(parts, group_rules, strict=True))
        column = data.origin.by_column
        return Tuned(
            GroupRule(groups=groups, fallback=fallback, column=column, tuning=pooled.tuning)
        )

    def _alternative(self, data: CheckedData, rule: BaseRule) -> None:
        """The `display` sets it beside the rule with no limit on gaps."""

    def display(self, data: CheckedData, rule: BaseRule, sampling: Sampling) -> Display:
        assert isinstance(data, OneScoreData)
        goal = self.family.plain_goal
        if not goal.gaps:
            return Display()
        names = list(data.filled_segments)
        limited = stacked(self._by_segment(data, rule))
        free = self._solve(data, _allowing(goal, [None] * len(goal.gaps)), FEWER_CUTS).groups
        values = [float(goal.value(by_group.map(np.sum))) for by_group in (limited, free)]
        price = _price(goal, limited, free, data.origin.rows)
        limited, free = (by_group.at_prevalence(goal.prevalence) for by_group in (limited, free))
        sentences = [
            f"On these rows, the {limit.gap.words} is "
            f"{format_value(float(limit.gap.across(limited)))} "
            f"with the limit, and {format_value(float(limit.gap.across(free)))} without."
            for limit in goal.gaps
        ]
        sentences.append(price)
        rates = list({limit.rate.name: limit.rate for limit in limits_of(goal)}.values())
        for rate in rates:
            sentences += _levelled_down(names, rate, limited, free)
        shown = {rate.name: rate for rate in (*rates, CATALOGUE["recall"], CATALOGUE["flag_rate"])}
        columns = {
            f"{rate.words}{case}": list(map(format_value, rate(counts).tolist()))
            for rate in shown.values()
            for case, counts in (("", limited), (", with no limit", free))
        }
        rows = list(zip(map(str, names), *columns.values(), strict=True))
        grid = Grid("What the limit on gaps changes", ["group", *columns], rows, is_long=True)
        return Display(sentences, [grid], [self._price_chart(data, free, values[0])])

    def _price_chart(self, data: OneScoreData, free: Counts, value: float) -> Chart:
        goal = replace(self.family.plain_goal, method="exact")
        first, *others = goal.gaps
        measure = first.gap
        unlimited = float(np.nan_to_num(measure.across(free), nan=first.bound))
        ends = (
            (min(unlimited, first.bound), 0.99)
            if measure.is_ratio
            else (0.005, max(unlimited, first.bound))
        )
        bounds = np.union1d(np.linspace(*ends, ALLOWANCES), [first.bound])
        values = np.full(len(bounds), np.nan)
        for place, bound in enumerate(bounds.tolist()):
            allowing = _allowing(goal, [bound, *(constraint.bound for constraint in others)])
            with suppress(InfeasibleError):
                values[place] = goal.value(
                    self._solve(data, allowing, FEWER_CUTS).groups.map(np.sum)
                )
        marks = [
            Mark("line", bounds, values, "main", "the best on these rows"),
            Mark("dots", [first.bound], [value], "second large", "this rule"),
        ]
        across = Scale.holding(f"{measure.words} allowed", bounds)
        title = f"{sentence_case(goal.measure.words)} against the gap allowed"
        return Chart(title, "", across, Scale.holding(goal.measure.words, values, value), marks)


def _require_enough_rows(parts: Mapping[Label, OneScoreData], goal: Goal) -> None:
    """So few rows cannot show a rate, and their threshold would give their labels away."""
    if tiny := [name for name, part in parts.items() if part.is_tiny and goal.per_group]:
        raise refusal(
            f"There are under {MIN_GROUP_ROWS} rows in {listed(tiny)}, too few to keep to "
            f"{goal.requirements}.",
            "Merge such groups into larger ones, or leave their rows out.",
        )
    for limit in limits_of(goal):
        rates = {name: limit.rate(part.source.overview().counts) for name, part in parts.items()}
        if lacking := [name for name, rate in rates.items() if np.isnan(rate).all()]:
            raise refusal(
                f"The {limit.rate.words} of {listed(lacking)} is 0/0 at every threshold.",
                "Label more rows there, or merge such groups into larger ones.",
            )


def _allowing(goal: Goal, bounds: Sequence[float | None]) -> Goal:
    """The goal with new bounds on its gaps. A bound of None allows any gap."""
    gaps = (
        replace(constraint, bound=float(not constraint.is_floor) if bound is None else bound)
        for constraint, bound in zip(goal.gaps, bounds, strict=True)
    )
    return replace(goal, gaps=tuple(gaps))


def _price(goal: Goal, limited: Counts, free: Counts, n_rows: int) -> str:
    """What the limits cost in the measure, from each group's counts with them and without.

    As in McNemar's test, only the rows that the two rules decide differently add noise.
    """
    total = limited.map(np.sum)
    value, free_value = (float(goal.value(counts.map(np.sum))) for counts in (limited, free))
    weight = total.total / n_rows
    variance = 0.0
    for moved, one_row in (
        (limited.tp - free.tp, Counts(weight, 0, -weight, 0)),
        (limited.fp - free.fp, Counts(0, weight, 0, -weight)),
    ):
        stepped = replace(total.plus(one_row), amounts=total.amounts)
        change = float(goal.value(stepped)) - value
        variance += np.abs(moved).sum() / weight * change**2
    loss = goal.measure.sign * (free_value - value)
    both = f"{format_value(value)} against {format_value(free_value)}"
    if loss > NOISE_ERRORS * math.sqrt(variance):
        return f"The limit costs {format_value(loss)} in {goal.measure.words}: {both}."
    return f"What the limit costs in {goal.measure.words} is within noise: {both}."


def _levelled_down(
    names: Sequence[Label], rate: Measure, limited: Counts, free: Counts
) -> Iterator[str]:
    """Say so if the limit made some groups worse off without helping the worst-off group.

    Being flagged may be good or bad. For a flag rate, a lower rate is taken to be worse.
    """
    sign = 1 if rate.is_flag_rate else rate.sign
    now, before = sign * rate(limited), sign * rate(free)
    fell = [name for name, change in zip(names, now - before, strict=True) if change < -0.005]
    if fell and np.nanmin(now) <= np.nanmin(before) + 0.005:
        way = "lowering" if sign > 0 else "raising"
        yield (
            f"The gap was closed only by {way} the {rate.words} of {listed(fell, most=4)}, which "
            f"leaves them worse off. {quoted(names[int(np.nanargmin(before))])} gains nothing."
        )


def _check_groups(names: Sequence[Label], solution: Solution, goal: Goal) -> Iterator[Finding]:
    groups = solution.groups
    unflagged = [name for name, flags in zip(names, groups.flagged, strict=True) if not flags]
    if goal.per_group and goal.gaps and 0 < len(unflagged) < len(names):
        message = (
            f"The limit on gaps is kept by flagging nobody in {listed(unflagged)}. If such a group "
            "is too small to show its rates, label more of it, or merge it."
        )
        yield Finding("groups_unserved", message)
    for limit in limits_of(goal):
        if lacking := [
            n
            for n, group_rate in zip(names, limit.rate(groups), strict=True)
            if np.isnan(group_rate)
        ]:
            message = (
                f"The {limit.rate.words} of {listed(lacking)} is 0/0, and so is held to no gap."
            )
            yield Finding("small_groups", message, grave=True)
