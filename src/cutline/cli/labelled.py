"""From the flags of a command that reads labelled rows to the arguments of the library."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from polars import Expr

from cutline.active.plan import Plan
from cutline.api.load import load, load_rule
from cutline.cli.events import as_events, wants_events, without_labels
from cutline.cli.files.cells import mostly_numbers, numbers, zero_or_one
from cutline.cli.files.opening import ROW_NUMBER, Table
from cutline.cli.flags import OPTION_FLAGS, Format, LabelledFlags, MeasureFlags, ObjectFlags
from cutline.cli.label_files import (
    filled_in,
    joined,
    key_text,
    read_labels,
    require_a_key,
    with_misses,
)
from cutline.cli.selection import (
    Parser,
    Scores,
    Selection,
    feature_frame,
    named_or_guessed,
    opened,
    select_predictions,
    select_score,
)
from cutline.data.cautions import Caution, refuse_sheet
from cutline.data.columns import matching_columns
from cutline.data.names import near_key
from cutline.data.values import Label
from cutline.errors import InputError, NeedsMemoryError
from cutline.measures import Measure
from cutline.measures.costs import CostMatrix, cost, cost_matrix
from cutline.messages import listed, quoted
from cutline.rules import BaseRule
from cutline.rules.needs import Needs

T = TypeVar("T")


_COLUMN_OPTIONS = [name for name, flag in OPTION_FLAGS.items() if flag.metavar == "COL"]


def column_options(given: Mapping[str, Any]) -> list[str]:
    """The columns that options name."""
    return [given[name] for name in _COLUMN_OPTIONS if name in given]


def wanted_measure(flags: MeasureFlags, columns: Selection | None) -> str | Measure | None:
    """The measure named, or the one that the costs make."""
    if flags.cost_fp is None and flags.cost_fn is None:
        if flags.measure == "cost":
            raise InputError("Say what mistakes cost, with --cost-fp and --cost-fn.")
        return flags.measure
    if flags.cost_fp is None or flags.cost_fn is None:
        raise InputError("Give both --cost-fp (a false alarm) and --cost-fn (a miss).")
    if flags.measure not in (None, "cost"):
        raise InputError(f"Costs are a measure, so leave out --measure {quoted(flags.measure)}.")
    amounts = map(_amount, (flags.cost_fp, flags.cost_fn))
    fp, fn = (
        columns.numbers(cost_of) if columns and isinstance(cost_of, str) else cost_of
        for cost_of in amounts
    )
    return cost(fp=fp, fn=fn)


def _with_matrix(flags: LabelledFlags, columns: Selection) -> str | Measure | None:
    if flags.cost_matrix is None:
        return wanted_measure(flags, columns)
    if flags.measure not in (None, "cost") or flags.cost_fp or flags.cost_fn:
        raise InputError("--cost-matrix is the measure, so leave out any other measure or costs.")
    return read_cost_matrix(flags.cost_matrix)


def one_or_several(names: list[str] | None) -> Scores | None:
    """What --score was given, once or more."""
    return names if names and len(names) > 1 else next(iter(names or ()), None)


def todays_rule(given: str | None) -> float | BaseRule | None:
    """What --baseline names."""
    if given is None:
        return None
    amount = _amount(given)
    return load_rule(amount) if isinstance(amount, str) else amount


def _amount(text: str) -> float | str:
    """A cost is a number, or else the name of a column."""
    try:
        return float(text)
    except ValueError:
        return text


@dataclass
class Arguments:
    """What the library is to be given. Here ``scores`` has each system's data object."""

    scores: list[Any]
    measure: str | Measure | None
    options: dict[str, Any]

    @property
    def nested(self) -> Mapping[str, tuple[str, ...]]:
        """The path of each column that is a field of an object."""
        return {}

    def batches(self, names: Sequence[str]) -> list[str]:
        """The columns that a cap applies within."""
        return list(names)

    def scores_for(self, needs: Needs) -> Any:
        """Those that a rule is to be judged on."""
        return self.scores[0]

    def call(self, function: Callable[..., T], *arguments: object, **more: object) -> T:
        return function(arguments[0], None, *arguments[1:], **self.options, **more)


@dataclass
class Labelled(Arguments):
    """A file's selected columns, by the names that the library is to be given.

    ``scores`` is empty where a model makes them. ``options`` name the file's own spellings.
    With a plan, the labels may be ``from_sheets``, by row, and in no column.
    """

    columns: Selection
    label: str
    from_sheets: dict[int, Label] | None = None
    cautions: tuple[Caution, ...] = ()

    @property
    def nested(self) -> Mapping[str, tuple[str, ...]]:
        return self.columns.table.nested

    def batches(self, names: Sequence[str]) -> list[str]:
        return [self.columns.segments(name, None) for name in names]

    def scores_for(self, needs: Needs) -> Any:
        for name in needs.number_columns:
            self.columns.as_named(name)
        table = self.columns.table
        return feature_frame(table, needs.features) if needs.features else self.scores[0]

    def call(self, function: Callable[..., T], *arguments: object, **more: object) -> T:
        """Call the library with the label and the options, on the file as it streams if large."""
        truth = self.label if self.from_sheets is None else self.from_sheets
        call = partial(function, truth, *arguments, **self.options, **more)
        if self.columns.is_large:
            with suppress(NeedsMemoryError):
                return call(data=self.columns.lazy())
        return call(data=self.columns.collected())


@contextmanager
def read_arguments(
    flags: LabelledFlags,
    objects: ObjectFlags,
    scores: Sequence[Scores | None],
    given: Mapping[str, Any],
    **how: Any,
) -> Iterator[Arguments]:
    """As `read_labelled`, or else the data objects that the flags ask for."""
    if objects.correct or objects.confidence or objects.cost:
        with opened(flags.file, flags, []) as table:
            yield _stages(Selection(table), flags, objects, given)
        return
    if wants_events(objects) and objects.truth:
        if flags.label or flags.label_file:
            raise InputError("--truth has the events, so name no columns or label files.")
        systems, options = without_labels(flags, objects, scores, with_python_values(given))
        yield Arguments(systems, wanted_measure(flags, None), options)
        return
    if wants_events(objects):
        how["unusable"] = [*how.get("unusable", ()), *filter(None, [objects.series])]
        with read_labelled(flags, scores, given, keeps_unlabelled=True, **how) as rows:
            time = rows.options.pop("time", None)
            if flags.label_file:
                del rows.options["ignore_labels"]  # A row with no label is an error here.
            systems = as_events(rows.columns, rows.label, rows.scores, objects, time)
            yield Arguments(systems, rows.measure, rows.options)
        return
    if objects.truth:
        from cutline.cli.vision import with_truth

        if flags.label or flags.label_file or objects.unit or objects.category:
            raise InputError("--truth has the labels, so name no columns or label files.")
        if flags.cost_fp or flags.cost_fn or flags.cost_matrix:
            raise InputError("Costs need true negatives or a table. Give --measure, such as f2.")
        if objects.truth.is_dir() and given.keys() & {"by", "groups"}:
            raise InputError("Folders of masks name no groups. Give each group's folder in turn.")
        options = with_python_values(given)
        with suppress(ValueError):
            options["ignore_labels"] = list(map(int, given.get("ignore_labels", ()))) or None
            options["pos_label"] = int(given.get("pos_label", ""))
        files = scores if len(scores) > 1 else [flags.file]
        in_files = [with_truth(Path(str(file)), objects.truth, objects) for file in files]
        yield Arguments(in_files, flags.measure, options)
        return
    if objects.iou is not None or objects.match:
        raise InputError("--iou and --match are for matching detections to --truth. Add that.")
    if objects.partial_labels or objects.proxy or objects.propensity:
        with _partly_labelled(flags, objects, scores, given, **how) as partly:
            yield partly
        return
    keys = {"unit": objects.unit, "category": objects.category}
    keys = {role: name for role, name in keys.items() if name}
    how["unusable"] = [*how.get("unusable", ()), *keys.values()]
    with read_labelled(flags, scores, given, keys=keys, **how) as rows:
        if not keys:
            yield rows
            return
        from cutline.data.detections import Detections
        from cutline.data.formats.matching import Source

        named = {role: rows.columns.keys(str(name)) for role, name in keys.items()}
        data = rows.columns.collected()
        source = Source(cautions=rows.cautions, has_unjudged=bool(rows.cautions))
        found = [
            Detections(rows.label, score, data=data, **named)._from(source) for score in rows.scores
        ]
        yield Arguments(found, rows.measure, rows.options)


@contextmanager
def _partly_labelled(
    flags: LabelledFlags,
    objects: ObjectFlags,
    scores: Sequence[Scores | None],
    given: Mapping[str, Any],
    **how: Any,
) -> Iterator[Arguments]:
    from cutline.data.partial import PartialLabels

    if objects.unit or objects.category or "plan" in given:
        raise InputError(
            "--partial-labels is for plain rows. Leave out --unit, --category and --plan."
        )
    extra = {"proxy": objects.proxy, "propensity": objects.propensity}
    how["unusable"] = [*how.get("unusable", ()), *filter(None, extra.values())]
    with read_labelled(flags, scores, given, keeps_unlabelled=True, **how) as rows:
        columns = rows.columns
        if objects.propensity:
            extra["propensity"] = columns.numbers(objects.propensity)
        if objects.proxy:
            is_numeric = mostly_numbers(columns.table, columns.table.find(objects.proxy))
            extra["proxy"] = (columns.numbers if is_numeric else columns.keys)(objects.proxy)
        data = columns.collected()
        systems = [PartialLabels(rows.label, score, data=data, **extra) for score in rows.scores]
        yield Arguments(systems, rows.measure, rows.options)


def _stages(
    columns: Selection, flags: LabelledFlags, objects: ObjectFlags, given: Mapping[str, Any]
) -> Arguments:
    from cutline.data.stages import Stages

    if not (objects.correct and objects.confidence and objects.cost) or flags.label:
        raise InputError("A cascade takes --correct, --confidence and --cost, and no --label.")
    table = columns.table

    def by_stage(texts: list[str], parse: Parser) -> dict[str, str | float] | str:
        named: dict[str, str | float] = {}
        for text in texts:
            stage, equals, value = text.partition("=")
            found = {stage: _amount(value)} if equals else matching_columns(table.columns, text)
            if not found:
                raise InputError(
                    f'{quoted(text)} is neither STAGE=COL nor a pattern such as "p_*".'
                )
            named |= found
        for name in named.values():
            if isinstance(name, str):
                columns.parsed[name] = parse(table, table.find(name))
        # A pattern stays one, since it says nothing of the stages' order.
        return texts[0] if len(texts) == 1 and "=" not in texts[0] else named

    def quality(table: Table, name: str) -> Expr:
        return (numbers if mostly_numbers(table, name) else zero_or_one)(table, name)

    stages = (
        by_stage(objects.correct, quality),
        by_stage(objects.confidence, numbers),
        by_stage(objects.cost, numbers),
    )
    options = with_python_values(given) | select_side_columns(columns, given, None)
    return Arguments([Stages(*stages, data=columns.collected())], flags.measure, options)


@contextmanager
def read_labelled(
    flags: LabelledFlags,
    scores: Sequence[Scores | None],
    given: Mapping[str, Any],
    segments: Collection[str] | None = None,
    unusable: Sequence[str] = (),
    *,
    may_be_classes: bool = False,
    keys: Mapping[str, str | None] | None = None,
    keeps_unlabelled: bool = False,
) -> Iterator[Labelled]:
    """Open the file, and select its columns.

    A label or a score that is None is guessed, but not among the ``unusable`` columns.
    ``segments`` are those that a rule knows. Scores that ``may_be_classes`` may be predictions.
    ``keys`` name the unit and the category of detections.
    """
    costs = [_amount(text) for text in (flags.cost_fp, flags.cost_fn) if text]
    mentioned = [*costs, *column_options(given), *unusable]
    taken = [name for name in mentioned if isinstance(name, str)]
    options = with_python_values(given)
    plan = load(given["plan"], Plan) if "plan" in given else None
    require_a_key(flags, has_plan=plan is not None)
    if plan:
        options["plan"] = plan
        scores = [score or plan.score_column for score in scores]
    named = [name for score in scores for name in (score if isinstance(score, list) else [score])]
    with opened(flags.file, flags, [flags.label, flags.on, *named, *taken]) as table:
        if not plan:
            refuse_sheet(table.columns, table.name)
        from_sheets = None
        cautions: tuple[Caution, ...] = ()
        if plan and (flags.label_file or not flags.label):
            from_sheets = filled_in(table, plan, flags, flags.label)
        elif flags.label_file and flags.on and keys and keys.get("unit") not in (None, ROW_NUMBER):
            of_units = [given[name] for name in ("by", "groups") if name in given]
            table, label, caution = with_misses(table, flags, keys, of_units)
            flags, cautions = replace(flags, label=label), (caution,)
        elif flags.label_file and flags.on:
            labels = read_labels(flags.label_file, flags.on, flags.label, flags.no_header)
            table = joined(table, labels, flags.on, leaves_out=not keeps_unlabelled)
            flags = replace(flags, label=labels.column)
            options["ignore_labels"] = [*options.get("ignore_labels", ()), None]
        columns = Selection(table)
        measure = _with_matrix(flags, columns)
        label = ""
        if from_sheets is None:
            label, naming = _select_label(columns, flags.label, named, taken, options)
            options |= naming
        options |= select_side_columns(columns, given, segments)
        taken += [flags.on] if flags.on else []
        select = select_predictions if may_be_classes else select_score
        score_names = [select(columns, score, label, taken, options) for score in scores]
        yield Labelled(score_names, measure, options, columns, label, from_sheets, cautions)


def with_python_values(given: Mapping[str, Any]) -> dict[str, Any]:
    """Options as the library takes them."""
    options = dict(given)
    if given.get("zero_division") in ("0", "1"):
        options["zero_division"] = int(given["zero_division"])
    if given.get("direction") == "":
        del options["direction"]
    if isinstance(order := given.get("order"), list) and len(order) == 1:
        options["order"] = [name.strip() for name in order[0].split(",")]
    return options


def _select_label(
    columns: Selection,
    name: str | None,
    scores: Sequence[str | None],
    taken: list[str],
    options: Mapping[str, Any],
) -> tuple[str, dict[str, Any]]:
    """The truth's name, and the options that name its classes, in its spelling."""
    if name and (several := columns.several(name, zero_or_one, next(iter(scores), None))):
        return several, {}
    name = named_or_guessed(columns.table, "label", name, *scores, *taken)
    return name, columns.labels(name, options.get("pos_label"), options.get("ignore_labels"))


def select_side_columns(
    columns: Selection, given: Mapping[str, Any], segments: Collection[str] | None
) -> dict[str, str]:
    parsers: dict[str, Callable[[str], str]] = {
        "sample_weight": columns.numbers,
        "frequency": columns.numbers,
        "time": columns.timestamps,
        "by": partial(columns.segments, known=segments),
    }
    names = (name for name in _COLUMN_OPTIONS if name in given)
    return {name: parsers.get(name, columns.keys)(given[name]) for name in names}


def read_cost_matrix(file: str) -> CostMatrix:
    """The first column names the true classes, and each other column is for one chosen class."""
    with opened(file, Format(), []) as table:
        first, *chosen = table.columns
        truths = table.frame.select(key_text(table, first)).collect().to_series().to_list()
        spelt = {near_key(true): true for true in truths}
        # One more column may price the way out.
        keys = set(map(near_key, chosen))
        is_each_once = len(spelt) == len(truths) and len(keys) == len(chosen)
        if not (is_each_once and keys >= set(spelt) and len(keys) <= len(spelt) + 1):
            raise InputError(
                f"{file} has lines for {listed(truths)}, and columns for {listed(chosen)}. Name "
                "the true classes in its first column, and give each one further column."
            )
        columns = (numbers(table, name).alias(spelt.get(near_key(name), name)) for name in chosen)
        lines = table.frame.select(columns).collect().to_dicts()
    return cost_matrix(dict(zip(truths, lines, strict=True)), rows="true")
