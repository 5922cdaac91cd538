"""What the commands that read labelled scores share: from flags to checked rows and a goal."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from cutline.cli.files.opening import Format
from cutline.cli.selection import Selection, named_or_guessed, opened
from cutline.errors import InputError, one_of, quoted
from cutline.inputs.dropping import Reading
from cutline.inputs.problem import needs_memory, read_problem
from cutline.measures.catalogue import find_measure
from cutline.measures.costs import cost
from cutline.measures.goal import Goal, make_goal
from cutline.measures.measure import Measure

MOST_ROWS_IN_MEMORY = 12_000_000


def _pick(kind: Any, flags: Mapping[str, Any]) -> Any:
    return kind(**{f.name: flags[f.name] for f in fields(kind) if flags.get(f.name) is not None})


def format_of(flags: Mapping[str, Any]) -> Format:
    """How the user says the file is written."""
    format: Format = _pick(Format, flags)
    return format


@dataclass(frozen=True)
class Question:
    """A command's flags. One that it lacks, or that was not given, has its default here."""

    file: str
    label: str | None = None
    measure: str | None = None
    method: Any = "exact"
    subject_to: list[str] | None = None
    guarantee: float | None = None
    prevalence: float | None = None
    cost_fp: str | None = None
    cost_fn: str | None = None
    positive: Any = None
    direction: Any = None
    weight: str | None = None
    by: str | None = None
    groups: str | None = None
    time: str | None = None
    cv: int | None = None
    zero_division: str = "0"
    drop_missing: bool = False
    ignore_label: list[str] | None = None
    per_label: bool | None = None
    per_row: bool = False
    min_labels: int | None = None
    max_labels: int | None = None
    row_id: str | None = None
    label_name: str | None = None
    output: Path | None = None
    report: Path | None = None
    judged_rule: Any = None
    format: Format = field(default_factory=Format)

    @classmethod
    def of(cls, flags: Mapping[str, Any]) -> "Question":
        """From a command's ``locals()``."""
        question: Question = _pick(cls, {**flags, "format": format_of(flags)})
        if (
            question.output
            and question.report
            and question.output.resolve() == question.report.resolve()
        ):
            raise InputError("--output and --report name the same file. Give each its own.")
        return question

    @property
    def convention(self) -> Any:
        return {"0": 0, "1": 1, "skip": "skip"}[
            one_of("zero_division", self.zero_division, ("0", "1", "skip"))
        ]

    @property
    def side_columns(self) -> list[str | None]:
        costs = [c for c in (self.cost_fp, self.cost_fn) if c and isinstance(_amount(c), str)]
        return [self.weight, self.by, self.groups, self.time, self.row_id, self.label_name, *costs]

    def wanted_measure(self, columns: Selection) -> Measure | None:
        """The measure named, or the one that the costs make."""
        if self.cost_fp is None and self.cost_fn is None:
            if self.measure == "cost":
                raise InputError("Say what mistakes cost, with --cost-fp and --cost-fn.")
            return None if self.measure is None else find_measure(self.measure)
        if self.cost_fp is None or self.cost_fn is None:
            raise InputError("Give both --cost-fp (a false alarm) and --cost-fn (a miss).")
        if self.measure not in (None, "cost"):
            raise InputError(f"Costs are a measure, so leave out --measure {quoted(self.measure)}.")
        amounts = [_amount(text) for text in (self.cost_fp, self.cost_fn)]
        fp, fn = (columns.numbers(a) if isinstance(a, str) else a for a in amounts)
        return cost(fp=fp, fn=fn)

    def goal(self, measure: Measure | None) -> Goal:
        return make_goal(
            measure or "f1",
            method=self.method,
            direction=self.direction or "higher",
            zero_division=self.convention,
            subject_to=self.subject_to,
            guarantee=self.guarantee,
            prevalence=self.prevalence,
            per_label=self.per_label,
            per_row=self.per_row,
            min_labels=self.min_labels,
            max_labels=self.max_labels,
        )

    @contextmanager
    def columns(self, *scores: str | None) -> Iterator[Selection]:
        """Open the file."""
        names = [self.label, *scores, *self.side_columns]
        with opened(self.file, self.format, names, [self.output, self.report]) as table:
            yield Selection(table)

    def reading(self, columns: Selection, label: str | None) -> Reading:
        """Select the label column, if there is one, and the side columns."""
        named = {"pos_label": self.positive, "ignore_labels": self.ignore_label}
        return Reading(
            **(named if label is None else columns.labels(label, self.positive, self.ignore_label)),
            sample_weight=columns.numbers(self.weight),
            drop_missing=self.drop_missing,
            by=columns.group_names(self.by, self.judged_rule),
            groups=columns.keys(self.groups),
            time=columns.moments(self.time),
            row_id=columns.keys(self.row_id),
            label_name=columns.keys(self.label_name),
        )

    def rows(self, columns: Selection, scores: list[Any], goal: Goal) -> list[Any]:
        """Checked rows for each system: a column, a pattern, None to guess, or a model's scores."""
        table, others = columns.table, self.side_columns
        names = [name for name in scores if isinstance(name, str)]
        truth = columns.several_truths(self.label, next(iter(names), None))
        label = self.label
        if truth is None:
            label = truth = named_or_guessed(table, "label", label, *names, *others)
        reading = self.reading(columns, truth if isinstance(truth, str) else None)
        systems = []
        for name in scores:
            if not isinstance(name, str | None):
                name, found = None, name
            elif (found := columns.several_scores(name, label)) is None:
                found = name = columns.numbers(
                    named_or_guessed(table, "score", name, label, *others)
                )
            systems.append((name, found))
        reading = replace(reading, alongside=tuple(s for _, s in systems))
        can_stream = self.cv is None and not needs_memory(truth, systems[0][1], reading, goal)
        streams = can_stream and table.count_rows() > MOST_ROWS_IN_MEMORY
        reading = replace(reading, data=columns.lazy() if streams else columns.frame())
        rows = [(name, read_problem(truth, found, reading, goal)) for name, found in systems]
        return [
            replace(r, origin=replace(r.origin, label_column=label, score_column=_own(n, r)))
            for n, r in rows
        ]


def _own(name: str | None, rows: Any) -> str | None:
    """Of a pattern's two columns, one for each class, the rule is for the positive one."""
    if name and rows.task == "binary" and rows.origin.score_column is None:
        return name.replace("*", str(rows.origin.pos_label))
    return name


def _amount(text: str) -> float | str:
    """A cost is a number, or else the name of a column."""
    try:
        return float(text)
    except ValueError:
        return text
