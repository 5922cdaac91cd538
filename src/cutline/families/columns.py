"""What families with a score for each label or class share: judging each column apart."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np

from cutline.arrays import ALL_ROWS, Bools
from cutline.data.values import Label
from cutline.families.base import Assessment, DataT, Family, RuleT, Trials, Tuned
from cutline.families.findings import weak_scores
from cutline.families.optimism import forecast_by_folds
from cutline.inference.by_label import LabelOutcomes
from cutline.inference.estimate import Sampling
from cutline.inference.validation import Forecast
from cutline.measures import CATALOGUE, Counts, Goal, Measure, find_measure
from cutline.measures.catalogue import DEFAULT_MEASURE
from cutline.measures.lookup import by_name
from cutline.messages import Message, Option, counted, listed, quoted
from cutline.rules import Finding
from cutline.tally.sources import KeyedSources

MAX_NAMED = 10
# A label is looked into if it flags this share of its negatives.
SUSPECT_RATE = 0.05
FLOOD_RATE = 0.5
# With more tags than this for each true one, a rule floods even if no one label stands out.
MAX_TAGS = 1.5
# Options apply to every label, so most cannot mend one label without harming the others.
REMEDY = "Do not act on their flags until they have more positives or better scores."


class Flood(NamedTuple):
    """Why a label floods, as a finding's code, and whether its rows are enough to be sure."""

    code: str
    grave: bool


def about_labels(
    code: str, names: Sequence[Label], which: Bools, text: str, *, grave: bool = False
) -> Iterator[Finding]:
    """One finding for all the labels that it is true of."""
    if which.any():
        chosen = [names[label] for label in np.flatnonzero(which).tolist()]
        subject = f"{counted(len(chosen), 'label')} ({listed(chosen)}): "
        yield Finding(code, Message(subject, text), grave)


def platypuses(sources: KeyedSources, counts: Counts) -> dict[int, Flood]:
    """Labels that flood the rows with flags, although their scores say little or the opposite."""
    floods = (counts.fp >= SUSPECT_RATE * counts.negatives) & (counts.fp > 2 * counts.tp)
    flooding = {}
    for label in np.flatnonzero(floods).tolist():
        label_counts = counts.at(label)
        if finding := weak_scores(sources.overview(label), label_counts, "It"):
            flooding[label] = Flood(finding.code, finding.grave)
        elif label_counts.fp >= FLOOD_RATE * label_counts.negatives:
            # Too few positives to test its scores, but it flags half of its negatives or more.
            flooding[label] = Flood("uninformative", grave=True)
    return flooding


def check_labels(
    names: Sequence[Label], counts: Counts, flooding: Mapping[int, Flood], goal: Goal
) -> Iterator[Finding]:
    """What to say of any decisions on many labels. All that flood make one finding."""
    cure = _cure(goal)
    if flooding:
        yield _flooded(names, counts, flooding, cure or REMEDY)
    elif cure and counts.flagged.sum() > MAX_TAGS * counts.positives.sum():
        times = counts.flagged.sum() / counts.positives.sum()
        cause = f"The rule gives {times:.1f} times as many tags as are true. "
        yield Finding("too_many_tags", Message(cause, cure))
    if not counts.flagged.any():
        yield Finding("flags_nothing", "Nothing is flagged, for any label.", grave=True)


def _cure(goal: Goal) -> str | None:
    """A macro average loses nothing by flooding a label, and a micro average does."""
    measure = goal.measure
    can_be_summed = measure.is_saved_by_name and measure.sign > 0 and measure.bounds[1] == 1
    is_alone = measure.average == "macro" and not measure.joins_labels
    if not (is_alone and can_be_summed) or goal.constraints:
        return None
    return Message(Option("measure", f"{measure.name}+f1_micro"), " holds them back.")


def _flooded(
    names: Sequence[Label], counts: Counts, flooding: Mapping[int, Flood], remedy: str
) -> Finding:
    worst, *others = sorted(flooding, key=lambda label: -counts.fp[label])
    cells = counts.at(worst)
    rate = cells.flagged / cells.total
    example = (
        f"{quoted(names[worst])}: {rate:.0%} of rows, for {counted(cells.positives, 'positive')}"
    )
    if others:
        example += f"; also {listed((names[label] for label in others), most=MAX_NAMED)}"
    are_reversed = all(flood.code == "reversed_scores" for flood in flooding.values())
    cause = "run the wrong way" if are_reversed else "carry almost no information"
    message = Message(
        f"Far more rows are flagged than are positive for {counted(len(flooding), 'label')} "
        f"({example}). Their scores {cause}. ",
        remedy,
    )
    is_grave = any(flood.grave for flood in flooding.values())
    return Finding("reversed_scores" if are_reversed else "uninformative", message, is_grave)


class ColumnFamily(Family[DataT, RuleT]):
    """``usual_measures`` are shown after the goal's own."""

    usual_measures: ClassVar[tuple[str, ...]]

    def flooding(self, data: DataT, counts: Counts) -> dict[int, Flood]:
        """The platypuses, by position."""
        return {}

    def forecast(self, data: DataT, tuned: Tuned[RuleT], sampling: Sampling) -> Forecast:
        return forecast_by_folds(self, data, tuned.rule, sampling)

    def assess(self, data: DataT, rule: RuleT, sampling: Sampling) -> Assessment:
        return self.assess_together(data, [(rule, ALL_ROWS)], sampling)

    def assess_together(self, data: DataT, tried: Trials[RuleT], sampling: Sampling) -> Assessment:
        names = data.names
        outcomes = cast(LabelOutcomes, self.outcomes(data, tried, sampling))
        counts = outcomes.by_label
        flooding = self.flooding(data, counts)
        findings = (
            *check_labels(names, counts, flooding, self.goal),
            *about_labels(
                "no_positives", names, counts.positives == 0, "never true in these rows."
            ),
        )
        return Assessment(
            tried[0][0],
            self.goal,
            data.origin,
            outcomes,
            self._measures(data),
            findings,
            labels=self._table(names, Counts(*counts.cells), list(flooding)),
            names=names,
        )

    def _measures(self, data: DataT) -> tuple[Measure, ...]:
        # The default measure says nothing of which average is wanted.
        asked = [] if self.goal.measure is DEFAULT_MEASURE else [self.goal.measure]
        # Lazy tables are counted by label, and not by row.
        usual = (
            measure
            for measure in map(find_measure, self.usual_measures)
            if not (data.is_lazy and measure.average == "samples")
        )
        return tuple(by_name(*asked, *usual).values())

    def group_measures(self, data: DataT) -> Sequence[Measure]:
        return self._measures(data)[:3]

    def _table(
        self, names: tuple[Label, ...], counts: Counts, flooding: list[int]
    ) -> tuple[dict[str, Any], ...]:
        """Every platypus first, then the worst F1; labels where it is undefined come last."""
        is_platypus = np.isin(np.arange(len(names)), flooding)
        columns = {"label": list(names), "platypus": is_platypus.tolist()}
        for name in ("f1", "precision", "recall", "flag_rate"):
            columns[name] = CATALOGUE[name](counts, self.goal.zero_division).tolist()
        columns |= counts.to_dict()
        f1 = np.nan_to_num(CATALOGUE["f1"](counts), nan=2)
        order = np.lexsort((-counts.positives, f1, ~is_platypus))
        return tuple({name: values[label] for name, values in columns.items()} for label in order)
