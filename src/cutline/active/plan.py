"""`sample`: which rows to label."""

import json
import math
import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from cutline import progress
from cutline.active.family import Planned, check_classes_seen, check_labels_given
from cutline.active.log import LabelLog, PlanState, read_answers, require_in_place
from cutline.active.pool import Pool, Scores, Survey
from cutline.active.rounds import Outlook, outlook_of, round_sizes, with_round
from cutline.arrays import Indices
from cutline.atomic import write_text
from cutline.data.folds import generator
from cutline.data.stream import Stream
from cutline.data.values import Label
from cutline.errors import InputError, whole_number
from cutline.measures import Direction, Goal, Measure, ZeroDivision
from cutline.measures.goal import Requirements
from cutline.measures.measure import in_words
from cutline.messages import counted
from cutline.options import Options, make_goal
from cutline.report.explorer import Explorer
from cutline.report.pictures import TONES
from cutline.report.summary import Chart, Mark, Picture, Scale, Summary, as_text
from cutline.report.words import rounded_outwards
from cutline.rules import Finding, warn_of
from cutline.rules.base import FORMAT, VERSION
from cutline.rules.codec import decode, to_plain_object

# What a plan's file calls its log of labels.
LOG_KEY = "ledger"


@progress.showing()
def sample(
    y_score: Any,
    n: int,
    measure: str | Measure = "f1",
    *,
    rounds: int = 3,
    subject_to: Requirements = None,
    guarantee: float | None = None,
    rng: Any = 0,
    data: Any = None,
    direction: Direction = "higher",
    pos_label: Any = None,
    zero_division: ZeroDivision = 0,
    drop_missing: bool = False,
) -> "Plan":
    """Choose the rows whose labels will tell most about the best threshold.

    Label ``plan.rows``, and `Plan.after` gives the next round's. Then give the plan to `tune`,
    `validate` or `evaluate`, which report for the whole pool.

    Parameters
    ----------
    y_score : array-like or str
        The pool: a score for every row, on any scale. A lazy frame is read a block at a time.
    n : int
        How many rows to label in all.
    measure : str or Measure
        What the threshold will be tuned for. Costs must be the same for every row.
    rounds : int
        Each round learns from the labels of those before it.
    subject_to, guarantee
        As in `tune`. With a guarantee, the last round is a random check, and takes most labels.
    rng : int or numpy.random.Generator
        Seeds every round.
    data, direction, pos_label, zero_division, drop_missing
        As in `tune`.

    Returns
    -------
    Plan
        With the first round's ``rows``.

    Raises
    ------
    InputError
        If the scores or an option cannot be used.

    References
    ----------
    Marchant and Rubinstein (2017), "In search of an entity resolution OASIS: optimal asymptotic
    sequential importance sampling", Proceedings of the VLDB Endowment 10.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> truth = rng.random(100_000) < 0.01
    >>> scores = rng.normal(4 * truth)
    >>> y = np.full(100_000, np.nan)
    >>> plan = cutline.sample(scores, 300, "f1")
    >>> while plan.rows.size:
    ...     y[plan.rows] = truth[plan.rows]
    ...     plan = plan.after(y)
    >>> 2.8 < cutline.tune(y, scores, "f1", plan=plan).threshold < 3.4
    True
    """
    options = Options.of(locals())
    goal = make_goal(measure, options)
    Planned(goal).require_supported(Options(), tunes=True)
    goal.require_worth_tuning()
    plain_goal = goal.for_two_classes()
    n = whole_number("n", n, 1)
    rounds = whole_number("rounds", rounds, 1)
    seed = int(generator(options.rng).integers(2**53))
    if goal.guarantee is not None:
        # With one seed, its check would be the rows that an earlier plan had been fitted to.
        seed ^= zlib.crc32(f"{goal.measure.name} {goal.requirements} {goal.guarantee} {n}".encode())
    stream = Stream.of(y_score, "y_score", options.data)
    drop_missing = bool(options.drop_missing)
    survey = Survey.of(Scores(stream, goal.descending, drop_missing), n, seed)
    sizes = round_sizes(min(n, sum(survey.bin_rows)), min(rounds, n), goal)
    log = LabelLog(survey, seed, None).with_positive(options.pos_label)
    return Plan(
        measure=goal.measure.name,
        measure_saved=goal.measure.is_saved_by_name,
        constraints=tuple(map(str, goal.constraints)),
        guarantee=goal.guarantee,
        zero_division=goal.zero_division,
        direction=goal.direction,
        score_column=stream.column.name,
        drop_missing=drop_missing,
        sizes=sizes,
        rounds_done=0,
        _log=with_round(log, plain_goal, sizes[0], is_last=len(sizes) == 1),
        _own_measure=None if goal.measure.is_saved_by_name else goal.measure,
    )


@dataclass(frozen=True, repr=False)
class Plan(PlanState):
    """Which rows to label, and the labels so far. It is frozen, and prints how far it has come.

    Attributes
    ----------
    measure, constraints, guarantee, zero_division, direction
        What `sample` was asked for. The measure and the constraints are text.
    sizes : tuple of int
        How many rows each round asks for.
    rounds_done : int
        How many of them have come back.

    Examples
    --------
    >>> plan = cutline.sample(np.arange(1000), 90)
    >>> plan.sizes, len(plan.rows)
    ((30, 30, 30), 30)
    """

    kind: ClassVar[str] = "plan"
    _made_by: ClassVar[str] = "sample"
    # A file holds only the name of a user's own measure.
    _own_measure: Measure | None = field(default=None, compare=False)

    @property
    def rows(self) -> Indices:
        """The positions to label in this round, shuffled. Empty when the plan is done."""
        number = self.rounds_done + 1
        rows = [row for b in self._log.batches if b.round == number for row in b.rows]
        rng = np.random.default_rng([self._log.seed, *b"order", number])
        return rng.permutation(np.array(rows, dtype=np.intp))

    @property
    def labels(self) -> dict[int, Label]:
        """Every label so far, by its row's position."""
        return dict(self._log.labels)

    def after(
        self,
        y_true: Any,
        *,
        data: Any = None,
        pos_label: Any = None,
        measure: Measure | None = None,
        revise: bool = False,
    ) -> Self:
        """The plan with this round's labels, and the next round's rows.

        Parameters
        ----------
        y_true : array-like, str or dict
            An entry for every row, missing where unlabelled; or a dict of labels by position.
            Only rows that were asked for are read. One left blank is not asked for again, but its
            label is taken whenever it comes.
        data : data frame, optional
            Where a named column is.
        pos_label : label, optional
            The class to flag, if `sample` was not told.
        measure : Measure, optional
            Your own measure again, for a plan that was loaded from a file.
        revise : bool
            Let a label replace another that the plan has for its row.

        Returns
        -------
        Plan
            A new plan. This one is unchanged.

        Raises
        ------
        InputError
            If a label conflicts with an earlier one, or the round has no labels at all.
        """
        log = self._log.with_positive(pos_label)
        log = log.with_labels(read_answers(y_true, data, log, self.score_column), revise=revise)
        require_in_place(y_true, data, log, self.rows)
        plan = replace(self, _log=log, _own_measure=measure or self._own_measure)
        if not plan.labels.keys().isdisjoint(self.rows.tolist()):
            plan = plan._next_round(self.sizes, self.rounds_done + 1)
        elif self.rows.size and log == self._log:
            rows = counted(self.rows.size, "row")
            raise InputError(
                f"None of round {self.rounds_done + 1}'s {rows} has a label. Fill them in."
            )
        warn_of(plan.findings)
        return plan

    def extended(self, n: int) -> Self:
        """The plan with one more round, of ``n`` rows. A guarantee is not checked a second time.

        Parameters
        ----------
        n : int
            How many more rows to label.

        Returns
        -------
        Plan
            A new plan. This one is unchanged.
        """
        left = len(self._log.survey.reserve_rows) - sum(self.sizes)
        if whole_number("n", n, 1) > left:
            raise InputError(
                f"The plan has only {counted(left, 'more row')} to offer. Ask for no more."
            )
        if self.rows.size:
            fault = (
                f"The plan has its number of rows, and round {self.rounds_done + 1} is still out."
            )
            raise InputError(f"{fault} Finish it before asking for more.")
        return self._next_round((*self.sizes, int(n)), self.rounds_done)

    def _next_round(self, sizes: tuple[int, ...], rounds_done: int) -> Self:
        log = self._log
        if rounds_done < len(sizes):
            is_last = rounds_done + 1 == len(sizes)
            log = with_round(log, self._goal, sizes[rounds_done], is_last=is_last)
        return replace(self, sizes=sizes, rounds_done=rounds_done, _log=log)

    @property
    def _goal(self) -> Goal:
        if not (self.measure_saved or self._own_measure):
            fault = f"The plan is for your own {self.measure}, which a file holds only by name. "
            raise InputError(fault, "Give it again in Python, as plan.after(y, measure=...).")
        options = Options(
            subject_to=self.constraints,
            guarantee=self.guarantee,
            zero_division=self.zero_division,
            direction=self.direction,
        )
        return make_goal(self._own_measure or self.measure, options).for_two_classes()

    @cached_property
    def outlook(self) -> Outlook | None:
        """How well the threshold is known so far. None until the labels point to one."""
        if not (self.measure_saved or self._own_measure):
            return None
        more = sum(self.sizes[self.rounds_done :]) or len(self.labels)
        return outlook_of(self._log, replace(self._goal, guarantee=None), more)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What the user should know, such as how many rows were left blank."""
        blanks = check_labels_given(self._log, self.rounds_done, self.rounds_done)
        few = () if self.rows.size else check_classes_seen(self._log)
        return (*blanks, *few)

    def summary(self) -> Summary:
        """How far the plan has come, in words."""
        labels = counted(len(self.labels), "label")
        pool = counted(sum(self._log.survey.bin_rows), "row")
        headline = f"The plan is done, with {labels} for a pool of {pool}"
        if self.rows.size:
            this_round = f"Round {self.rounds_done + 1} of {len(self.sizes)}"
            headline = f"{this_round}: label {self.rows.size:,} of the pool's {pool}"
        return Summary(headline, list(self._sentences()), [], self.findings)

    def _explorers(self) -> list[Explorer]:
        return []

    def _pictures(self) -> Iterator[Picture]:
        return of_plan(self._log.pool) if self.labels else iter(())

    def _sentences(self) -> Iterator[str]:
        if not self.labels:
            yield "Next, label those rows and give the labels back. They decide the next round."
            return
        labels = counted(len(self.labels), "label")
        positives = self._log.pool.positives.sum()
        yield f"Of the {labels} so far, {positives:,.0f} are positive."
        if (outlook := self.outlook) is None:
            yield "They do not point to a threshold."
            return
        cut = outlook.threshold
        span = (
            "" if math.isnan(cut.low) else f" (95% interval {rounded_outwards(cut.low, cut.high)})"
        )
        unproven = " before any guarantee" if self.guarantee else ""
        yield f"The best threshold{unproven} is near {cut.value:.6g}{span}."
        yield f"There, {in_words(self.measure)} on the whole pool is {outlook.estimate}."
        if outlook.more and outlook.regret > 0:
            yield (
                f"That is expected to be {outlook.regret:.4f} from the best; after "
                f"{outlook.more:,} more labels, about {outlook.regret_after_more:.4f}."
            )

    def to_dict(self) -> dict[str, Any]:
        """The plan's fields as plain JSON values, as its file holds them."""
        content = to_plain_object(
            {attribute.name: getattr(self, attribute.name) for attribute in fields(PlanState)}
        )
        content[LOG_KEY] = content.pop("_log")
        return content

    @classmethod
    def _from_dict(cls, content: Any) -> Self:
        """The inverse of `to_dict`."""
        renamed = {"_log" if key == LOG_KEY else key: value for key, value in content.items()}
        return cls(**vars(decode(renamed, PlanState, "")))

    def to_json(self) -> str:
        """The text of the plan's file."""
        content = {"format": FORMAT, "version": VERSION, "kind": self.kind} | self.to_dict()
        return json.dumps(content, allow_nan=False) + "\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the plan as JSON, whole or not at all. `load` reads it back."""
        write_text(path, self.to_json())

    def __repr__(self) -> str:
        return as_text(self.summary())


def of_plan(pool: Pool) -> Iterator[Chart]:
    """Chart the labels against log rank, since a plan spends most of them on the top rows."""
    ranks = np.cumsum(pool.rows)
    across = Scale("rows, from the first to be flagged", 1, max(float(ranks[-1]), 10), is_log=True)
    cumulative = {
        "labels": np.cumsum(pool.labelled),
        "positives among them": np.cumsum(pool.positives),
    }
    marks = [
        Mark("line", ranks, totals, tone, name)
        for (name, totals), tone in zip(cumulative.items(), TONES, strict=False)
    ]
    caption = "Labels go where the threshold may be. Where the lines part, the positives run out."
    yield Chart(
        "Where the labels went",
        caption,
        across,
        Scale.holding("labels so far", 0, cumulative["labels"]),
        marks,
    )
