"""What `evaluate` returns."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, cast

from cutline.data.checked import CheckedData
from cutline.errors import InputError
from cutline.families.base import Assessment, record
from cutline.inference.baseline import Baseline, Breakdown
from cutline.inference.estimate import METHODS, UNKNOWN, Estimate
from cutline.inference.findings import Requirement, Verdict, joint_verdict
from cutline.inference.gaps import Gap, gap_between
from cutline.measures import CATALOGUE, Counts, Measure, ZeroDivision, find_measure
from cutline.measures.averages import GapMeasure, gap_of
from cutline.measures.lookup import by_name, threshold_free_name
from cutline.measures.measure import ZERO_DIVISIONS, in_words
from cutline.messages import (
    Option,
    counted,
    format_beside,
    format_count,
    format_value,
    plural,
    rounded_up,
)
from cutline.report import gaps as gap_words
from cutline.report import words
from cutline.report.explorer import Explorer
from cutline.report.pictures import estimate_bars, gain_bars, of_parts
from cutline.report.result import Result, frame_of
from cutline.report.summary import Display, Grid, Picture, Summary
from cutline.report.tables import PartsTable
from cutline.report.words import against, class_name, in_plain_words, sentence_case
from cutline.rules import BaseRule
from cutline.tally.disclosure import MIN_GROUP_ROWS

# By whether a requirement counts as met, and by its verdict.
OUTCOMES = {
    (True, "met"): "is met",
    (True, "unsure"): "holds on these rows, but they are too few to be sure",
    (False, "unsure"): "is NOT shown to hold",
}
VERDICTS = {
    "met": "The verdict: it meets the requirements.",
    "missed": "The verdict: it misses the requirements.",
    "unsure": "The verdict: unsure. These rows cannot show whether it meets the requirements.",
}
JEFFREYS = "Intervals are Jeffreys's for proportions, and from a Bayesian bootstrap for the rest."
CLUSTERED = "Intervals are from a Bayesian bootstrap of whole clusters, widened where they are few."
MAX_REQUIREMENTS = 5
MAX_SHOWN = 8
# Gaps take an interval for each group at two levels, so with more they are left until asked for.
MAX_GROUPS_FOR_GAPS = 100
USUAL_GAPS = "flag_rate_ratio", "recall_gap", "fpr_gap"
USUALLY_SHOWN = "precision recall f1 specificity accuracy flag_rate roc_auc npv"
DIAGNOSTIC = (
    "sensitivity",
    "specificity",
    "PPV",
    "NPV",
    "positive likelihood ratio",
    "negative likelihood ratio",
)


def asked_for(show: str | Iterable[str] | None) -> tuple[str, ...]:
    """The user's own words for the measures to show."""
    given = [show] if isinstance(show, str) else show or ()
    words = (word.strip() for text in given for word in str(text).split(","))
    return tuple(
        name for word in words for name in (DIAGNOSTIC if word == "diagnostic" else [word])
    )


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Assessment, Result):
    """A fixed rule on labelled rows. ``result["f1"]`` is any measure, as an `Estimate`.

    Attributes
    ----------
    rule : BaseRule
        The rule that was judged.
    findings : tuple of Finding
        What the user should know.
    requirements : tuple of Requirement
        Each constraint of ``subject_to``.
    baseline : Baseline or None
        What today's rule, or the obvious untuned one, comes to on the same rows.
    by : dict of Evaluation
        With ``by``, a result for each group. Else for detections, one for each category.
    labels : tuple of dict
        For many labels or classes, a record for each: every platypus first, then the worst.
    added : tuple of Contribution
        For a `CombinedRule`, what each score adds on these rows.
    actions : dict of Action
        For `Bands`, each action's share and purity. Precision and false alarms are then those of
        the first action, and recall and NPV count only the last as cleared.

    Examples
    --------
    >>> result = cutline.evaluate([0, 1, 0, 1], [0.1, 0.4, 0.3, 0.9], 0.5)
    >>> result["recall"].value, result["roc_auc"].value
    (0.5, 1.0)
    """

    requirements: tuple[Requirement, ...] = ()
    by: Mapping[Any, "Evaluation"] = field(default_factory=dict)
    baseline: Baseline | None = None
    _breakdown: Breakdown | None = None
    show: tuple[str, ...] = ()
    _own_requirements: tuple[Requirement, ...] = ()
    _given: BaseRule | None = None
    _clusters: int | None = None
    _display: Display = field(default_factory=Display)
    # Whether ``by`` has the user's groups, and not categories; and whether each has its own rule.
    _has_groups: bool = False
    _has_own_keys: bool = False

    @property
    def counts(self) -> Counts:
        """The confusion matrix; for many labels or classes, summed over them."""
        return self._outcomes.total.plain()

    @property
    def rows(self) -> int:
        """How many rows were judged."""
        return self._origin.rows

    @property
    def verdict(self) -> Verdict | None:
        """What these rows show of the requirements on new ones: "met", "missed" or "unsure".

        Each group of ``by`` has its own, and so has each record of ``labels``. It is None if there
        is no requirement.
        """
        return joint_verdict(self.requirements) if self._goal.requirements else None

    @property
    def passed(self) -> bool:
        """Whether every requirement is met on these rows; with a guarantee, by its verdict.

        With no ``subject_to``, it is false if these rows show that the rule misses a constraint
        that it was tuned for.
        """
        return self.verdict == "met" if self._goal.guarantee is not None else not self._failures

    @property
    def _failures(self) -> list[Requirement]:
        """The requirements that keep it from passing."""
        if self._goal.requirements:
            return [requirement for requirement in self.requirements if not requirement.met]
        return [
            requirement for requirement in self._own_requirements if requirement.verdict == "missed"
        ]

    @property
    def zero_division(self) -> ZeroDivision:
        """The convention for 0/0."""
        return self._goal.zero_division

    @property
    def undefined(self) -> dict[str, int]:
        """For each measure, how many values that convention touched."""
        touched = {measure.name: self._outcomes.undefined(measure) for measure in self._measures}
        return {name: count for name, count in touched.items() if count}

    @property
    def conventions(self) -> dict[ZeroDivision, float]:
        """Macro F1 under each convention for 0/0; empty if they agree."""
        macro = find_measure("f1_macro")
        if not (self.labels and self._outcomes.undefined(macro)):
            return {}
        return {
            convention: self._outcomes.value(macro, convention) for convention in ZERO_DIVISIONS
        }

    _made_by: ClassVar[str] = "evaluate"

    def __getitem__(self, measure: str | Measure) -> Estimate:
        is_other_name = isinstance(measure, str) and measure not in by_name(*self._measures)
        if not (is_other_name and (name := threshold_free_name(str(measure)))):
            wanted = find_measure(measure, self._measures)
            if isinstance(wanted, GapMeasure) and self.by:
                wanted.require_same_at(self._goal.prevalence)
                by_group = {name: group_result._outcomes for name, group_result in self.by.items()}
                return gap_between(by_group, wanted, self.zero_division)
            if not (self._goal.has_true_negatives or self.rule._needs.has_alarms):
                wanted.require_no_true_negatives()
            return self._outcomes.estimate(wanted, self.zero_division)
        if name not in self.of_scores:
            raise InputError(
                f"There is no {measure} here. It needs scores, not predictions: one a row, or for "
                "precision at k one for each label, and for the Brier score and log loss "
                "probabilities. For another k or range than the usual, name it in ",
                Option("show"),
            )
        return self.of_scores[name]

    def __iter__(self) -> Iterator[str]:
        return iter(by_name(*self._measures) | dict.fromkeys(self.of_scores))

    def _ipython_key_completions_(self) -> list[str]:
        return list(dict.fromkeys([*self, *CATALOGUE])) if self._is_plain else list(self)

    def _content(self) -> dict[str, object]:
        return {
            "threshold": self.rule.threshold,
            "rows": self.rows,
            "dropped": self._origin.dropped,
            "labelled": self._origin.labelled,
            "counts": self.counts,
            "measures": {name: self[name] for name in self},
            "confidence_level": self._outcomes.sampling.confidence_level,
            "prevalence": self._goal.prevalence,
            "zero_division": self.zero_division,
            "undefined": self.undefined,
            "conventions": self.conventions,
            "labels": self.labels,
            "added": self.added,
            "actions": dict(self.actions),
            "by": dict(self.by),
            "gaps": {measure.name: gap for measure, gap in self._gaps.items()},
            "requirements": self.requirements,
            "baseline": self.baseline,
            "intervals": "classical" if self._outcomes.sampling.classical else "default",
            "passed": self.passed,
            "verdict": self.verdict,
            "findings": self.findings,
        }

    def _numbers(self) -> dict[str, float | Estimate | None]:
        rule_metrics = self.rule._without_tuning().metrics()
        return {
            **rule_metrics,
            "rows": self.rows,
            **self.counts.to_dict(),
            **{name: self[name] for name in self},
        }

    def _records(self) -> list[dict[str, object]]:
        return [{"measure": name} | vars(self[name]) for name in self]

    @property
    def shown(self) -> dict[str, Estimate]:
        """The measures that it prints, by the words for them: as asked, or else about eight."""
        every = {self._words_for(name): name for name in self}
        if self.show:
            every = every if "all" in self.show else {}
            return {
                words: self[name]
                for words, name in (every | {w: w for w in self.show if w != "all"}).items()
            }
        required = [constraint.measure for constraint in self._goal.constraints]
        leading = by_name(self._measures[0], *required)
        plain = (
            ["coverage", "risk", "aurc", "roc_auc"]
            if self._goal.is_about_answers
            else USUALLY_SHOWN.split()
        )
        usual = plain if self._is_plain else list(self)
        known = [name for name in dict.fromkeys([*leading, *usual]) if name in every.values()]
        names = known[:MAX_SHOWN]
        return {
            leading[name].words if name in leading else self._words_for(name): self[name]
            for name in names
        }

    @property
    def _is_plain(self) -> bool:
        """Whether it is about one flag a row."""
        return self.rule._needs.has_one_matrix and not (self.labels or self._goal.unit)

    @cached_property
    def _gaps_shown(self) -> list[GapMeasure]:
        """The gaps between groups to show: those that were asked for, or else the usual ones."""
        named = (name for name in self.show if name != "all" and not threshold_free_name(name))
        asked = [
            *(constraint.measure for constraint in self._goal.gaps),
            *(find_measure(name, self._measures) for name in named),
        ]
        gaps = [measure for measure in asked if measure.is_across_groups] or self._usual_gaps()
        return cast(list[GapMeasure], list(by_name(*gaps).values()) if self.by else [])

    def _usual_gaps(self) -> list[Measure]:
        are_few = self._has_groups and 1 < len(self.by) <= MAX_GROUPS_FOR_GAPS
        if self.show or self._goal.prevalence is not None or not are_few:
            return []
        if self._is_plain:
            return list(map(find_measure, USUAL_GAPS))
        rates = [measure for measure in self._measures if measure.bounds == (0, 1)]
        return [gap_of(rate.name, rate, is_ratio=False) for rate in rates[:1]]

    @cached_property
    def _gaps(self) -> dict[GapMeasure, Gap]:
        return {measure: cast(Gap, self[measure]) for measure in self._gaps_shown}

    def _audit(self) -> Display:
        """An audit opens with its gaps."""
        tiny = {name for name, group in self.by.items() if group.rows < MIN_GROUP_ROWS}
        sentences = gap_words.differences(self._gaps, self.by, tiny)
        return Display(grids=list(gap_words.grid(self._gaps, tiny)), opening=list(sentences))

    def _words_for(self, name: str) -> str:
        measure = by_name(*self._measures).get(name)
        return measure.words if measure else in_words(name)

    def diagnostic_table(self, *names: str, backend: Any = "polars") -> Any:
        """A diagnostic study's table: each measure with its interval, for all rows and each group.

        Parameters
        ----------
        *names : str
            The measures, which keep these spellings. By default, sensitivity, specificity, both
            predictive values and both likelihood ratios.
        backend : {"polars", "pandas", "pyarrow"}
            The kind of frame.

        Returns
        -------
        data frame
            With the columns ``group`` (null for all rows), ``rows``, ``measure``, ``value``,
            ``low`` and ``high``; for a share, its ``n`` out of ``N``; and with ``groups``, the
            number of ``clusters``. A measure that is 0/0, as sensitivity is in a group with no
            positives, is NaN.
        """
        parts = [(None, self), *((str(name), result) for name, result in self.by.items())]
        records = [
            {"group": group, "rows": result.rows, "measure": name} | result._figures_of(name)
            for group, result in parts
            for name in names or DIAGNOSTIC
        ]
        return frame_of(
            {name: [record[name] for record in records] for name in records[0]}, backend
        )

    def _figures_of(self, name: str) -> dict[str, object]:
        is_gap = (
            not threshold_free_name(name) and find_measure(name, self._measures).is_across_groups
        )
        estimate = (self[name] if self.by else UNKNOWN) if is_gap else self._unless_undefined(name)
        share = None if threshold_free_name(name) else find_measure(name, self._measures).exact_test
        # At another prevalence, most shares are no ratio of these counts.
        if share and self._goal.prevalence and share.whole not in ("positives", "negatives"):
            share = None
        n, whole = (
            (float(getattr(self.counts, count_name)) for count_name in (share.part, share.whole))
            if share
            else (None, None)
        )
        clusters = {"clusters": self._clusters} if self._origin.clustered else {}
        ends = {"value": estimate.value, "low": estimate.low, "high": estimate.high}
        return {**ends, "n": n, "N": whole, **clusters}

    def _unless_undefined(self, measure: str | Measure) -> Estimate:
        """In a paper's table, the convention for 0/0 would pass for a result."""
        if isinstance(measure, str) and (name := threshold_free_name(measure)):
            # A group with one class has no ranking to measure.
            is_of_one_class = not (self.counts.positives and self.counts.negatives)
            return UNKNOWN if is_of_one_class and name not in self.of_scores else self[measure]
        wanted = find_measure(measure, self._measures)
        return UNKNOWN if math.isnan(self._outcomes.value(wanted, "skip")) else self[wanted]

    def _table_for_file(self) -> tuple[Any, Grid]:
        asked = [name for name in self.show if name != "all"]
        if not asked or (self._breakdown is not None and not self.by):
            return super()._table_for_file()
        frame = self.diagnostic_table(*asked)
        sampling = self._outcomes.sampling
        rows = []
        for row in frame.iter_rows(named=True):
            found = Estimate(row["value"], row["low"], row["high"])
            counts = (
                "" if row["n"] is None else f"{format_count(row['n'])}/{format_count(row['N'])}"
            )
            cells = {"Group": row["group"] or "All"} if self.by else {}
            cells |= {"Measure": row["measure"], "n/N": counts, "Value": format_value(found.value)}
            cells[sampling.interval_name] = found.span
            rows.append(cells | ({"Clusters": str(row["clusters"])} if row.get("clusters") else {}))
        method = (
            METHODS if sampling.classical else CLUSTERED if self._origin.clustered else JEFFREYS
        )
        if any("=" in name for name in asked):
            method += (
                " Where a rate is fixed, the interval allows for the threshold being estimated."
            )
        return frame, Grid(method, list(rows[0]), [list(row.values()) for row in rows])

    def summary(self) -> Summary:
        """The result in words and tables."""
        shown = self.shown
        rows = [[name, estimate.in_words, estimate.span] for name, estimate in shown.items()]
        grids = [words.actions(self.actions)] if self.actions else []
        grids += words.confusion_of(self.rule, self.counts, "", self._origin.pos_label, self._goal)
        grids.append(Grid("Measures", ["", "value", self._outcomes.sampling.interval_name], rows))
        table = None if self.actions and not self.by else self._parts_table()
        grids += words.parts_grids(table, "")
        grids += [words.contributions(self.added)] if self.added else []
        counts = [n for name, n in self.undefined.items() if self._words_for(name) in shown]
        # A pair of empty masks is 0/0 in several means, and is still one pair.
        touched = max(counts, default=0) if self._goal.unit else sum(counts)
        if table and self.by and not table.asked:
            groups = self.by.values()
            touched += sum(group._outcomes.undefined(m) for group in groups for m in table.measures)
        findings = [
            finding
            for finding in self.findings
            if finding.code != "undefined_measure" or finding.grave
        ]
        title = words.headline(self.rule, self._origin.score_column, self._goal)
        sentences, notes = list(self._sentences()), list(self._notes(touched))
        summary = self._display.added_to(Summary(title, sentences, grids, findings, notes))
        audit = self._audit()
        if self.verdict:
            audit = Display(audit.opening, audit.grids)  # A gate opens with its verdict.
        return audit.added_to(summary)

    def _sentences(self) -> Iterator[str]:
        bounds = [constraint.bound for constraint in (*self._goal.constraints, *self._goal.gaps)]
        if self.verdict:
            yield VERDICTS[self.verdict]
        if self.verdict == "unsure":
            yield from self._what_would_settle()
        for check in sorted(self.requirements, key=lambda r: r.met)[:MAX_REQUIREMENTS]:
            outcome = OUTCOMES.get((check.met, check.verdict), "is NOT met")
            value = format_beside(check.estimate.value, bounds)
            estimate_text = str(check.estimate).replace(
                format_value(check.estimate.value), value, 1
            )
            yield f"{sentence_case(check.words)} {outcome}: it is {estimate_text}."
        if len(self.requirements) > MAX_REQUIREMENTS:
            met = sum(requirement.met for requirement in self.requirements)
            yield f"In all, {met:,} of {len(self.requirements):,} checks are met."
        measure = self._measures[0]
        main = self[measure]
        yield from in_plain_words(
            self.rule,
            self.counts.at_prevalence(self._goal.prevalence),
            self._origin.pos_label,
            self._breakdown,
            self._goal,
            is_estimate=bool(self._origin.labelled or self._goal.prevalence),
        )
        yield from against(
            self.baseline, self.rule, main.value, replace(self._goal, measure=measure)
        )
        yield from words.worst_group(self._parts_table())
        yield from words.tags_a_row(self.rule, self.counts, len(self.names))
        labelled = self._origin.labelled
        basis = f", going by {counted(labelled, 'label')}" if labelled else ""
        rows = counted(self.rows, self._origin.unit)
        yield (
            f"On {rows}{basis}, {measure.words} is {main.in_words} "
            f"({self._outcomes.sampling.interval_name} {main.span})."
        )

    def _what_would_settle(self) -> Iterator[str]:
        unsure = [check for check in self.requirements if check.times_as_many]
        if not unsure:
            return
        hardest = max(unsure, key=lambda check: check.times_as_many or 0)
        factor = hardest.times_as_many or 0
        size, unit = self._origin.evidence
        if factor < math.inf and self.rule._needs.has_alarms:
            yield f"About {rounded_up(factor):,} times as much recording would likely settle it."
        elif factor < math.inf:
            more = f"{rounded_up((factor - 1) * size):,} more {plural(unit)}"
            yield f"About {more}, drawn as these were, would likely settle it."
        elif math.isnan(hardest.estimate.value):
            yield f"Only labels where there are none can show {hardest.words}."
        else:
            yield f"No number of {plural(unit)} like these can show {hardest.words}."

    def _notes(self, touched: int) -> Iterator[str]:
        yield from words.population(self._goal.prevalence)
        if self._outcomes.sampling.classical:
            yield METHODS
        if touched:
            yield words.convention(self._goal, touched)
        if values := [f"{format_value(v)} as {name}" for name, v in self.conventions.items()]:
            yield f"Macro F1 depends on that: it is {', '.join(values)}."

    def _parts_table(self) -> PartsTable | None:
        if self._breakdown is None:
            return None
        table = PartsTable(self._breakdown, self._goal)
        if self.by:
            named = (name for name in self.show if name != "all" and not threshold_free_name(name))
            asked = (replace(find_measure(name, self._measures), said_as=name) for name in named)
            rates = [rate for gap in self._gaps_shown for rate in gap.rates]
            plain = [measure for measure in asked if not measure.is_across_groups]
            table = replace(table, asked=plain or (rates if self.show else []), gap_rates=rates)
            groups = [self.by[name] for name in self._breakdown.names]
            estimate = Evaluation._unless_undefined if table.asked else Evaluation.__getitem__
            estimates = {
                measure.name: [estimate(group, measure) for group in groups]
                for measure in table.measures
            }
            return replace(
                table, estimates=estimates, remarks={"verdict": [group.verdict for group in groups]}
            )
        if not self.labels:
            return table
        by_label = {record["label"]: record for record in self.labels}
        # A way out that is no class has no record.
        records = [by_label.get(name, {}) for name in self._breakdown.names]
        floods = ["flags far too many" if record.get("platypus") else None for record in records]
        return replace(
            table,
            remarks={"verdict": [record.get("verdict") for record in records], "note": floods},
        )

    def _explorers(self) -> list[Explorer]:
        if self._profile is None or not (self.of_scores or self._goal.is_partly_labelled):
            return []
        rows = CheckedData(scale=self._profile.scale, origin=self._origin)
        tuning = record(rows, self._goal, self.counts, math.nan, 0, ())
        rule = self._given or self.rule
        return [Explorer("Try other thresholds", self._profile, *self._names, rule, tuning)]

    def _pictures(self) -> Iterator[Picture]:
        yield from self._display.pictures
        if table := self._parts_table():
            yield from of_parts(table, *self._names)
        elif not (self._explorers() or self._display.pictures):
            yield from gain_bars(self._measures[0], self[self._measures[0]], self.baseline)
            shares = {name: self[name] for name in ("precision", "recall")}
            yield estimate_bars("Precision and recall", shares, find_measure("precision"))

    @property
    def _names(self) -> tuple[str, str]:
        return self._origin.score_column or "score", class_name(self._origin.pos_label)
