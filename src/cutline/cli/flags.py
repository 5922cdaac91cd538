"""The flags that several commands share, each declared once, and how a command gets them."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass, is_dataclass
from inspect import Parameter
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any, NamedTuple, TypeAlias, get_args

import typer

from cutline.atomic import will_write
from cutline.data.values import BETWEEN


class Flag(NamedTuple):
    """How one of the library's options is given on the command line."""

    kind: type | GenericAlias
    metavar: str | None
    help: str
    spelling: str | None = None


# The options that were given on the command line, by their names in the library.
Given: TypeAlias = dict[str, Any]
MOST_NEEDED = (
    *("label", "score", "pos_label", "measure", "subject_to"),
    *("guarantee", "by", "prevalence", "output", "report"),
)
HOLD_OUT_OPTIONS = ("groups", "time", "cv", "confidence_level", "n_resamples", "rng")

OPTION_FLAGS = {
    "method": Flag(str, "M", "smooth (default: best on new rows), exact (on these) or prior."),
    "subject_to": Flag(list[str], "TEXT", 'A requirement: "precision>=0.9". May be repeated.'),
    "guarantee": Flag(float, "G", "The probability that --subject-to truly holds."),
    "prevalence": Flag(float, "P", "Production's share of positives, if the file's differs."),
    "pos_label": Flag(
        str, "VALUE", 'The class to flag; or ">=4", or "==cat" among many.', "--positive"
    ),
    "direction": Flag(str, "WAY", "Which scores are flagged: higher (default) or lower."),
    "sample_weight": Flag(str, "COL", "A column of row weights.", "--weight"),
    "frequency": Flag(str, "COL", "How many observations each row stands for."),
    "by": Flag(list[str], "COL", "A threshold, or a result, for each group. May be repeated."),
    "per_group": Flag(
        bool, None, "A threshold for each group, or one.", "--per-group/--one-threshold"
    ),
    "joint": Flag(bool, None, "The measure and --subject-to are for all groups together."),
    "combine": Flag(str, "any|all", "Several --score columns, with one decision a row."),
    "order": Flag(list[str], "A,B,C", "Ordered classes, from the lowest. May be repeated."),
    "background": Flag(str, "CLASS", "Leave this class out of averages, and keep its rows."),
    "otherwise": Flag(str, "CLASS", "What a row gets if its top class is not sure enough."),
    "hold": Flag(int, "N", "For alarms: the rows for which the score must stay high."),
    "quiet": Flag(int, "N", "For alarms: the quiet rows before another can start."),
    "plan": Flag(Path, "FILE", "From cutline sample: only its rows have labels."),
    "groups": Flag(str, "COL", "Rows with the same value belong together (one patient)."),
    "time": Flag(str, "COL", "Each row's time, for a result by period, or for --events."),
    "cv": Flag(int, "K", "Validate on K folds, or K steps of --time."),
    "per_label": Flag(bool, None, "A threshold for each label, or one.", "--per-label/--shared"),
    "per_row": Flag(bool, None, "Each row's best expected labels, or flags by its own costs."),
    "min_labels": Flag(int, "N", "The fewest labels a row."),
    "max_labels": Flag(int, "N", "The most labels a row."),
    "row_id": Flag(str, "COL", "In a long table: which row a line is about."),
    "label_name": Flag(str, "COL", "In a long table: which label a line is about."),
    "confidence_level": Flag(float, "C", "The width of intervals (default 0.95)."),
    "rng": Flag(int, "N", "Seeds whatever is drawn at random (default 0).", "--seed"),
    "n_resamples": Flag(int, "N", "How many resamples to tune on (default 500).", "--resamples"),
    "zero_division": Flag(str, "0|1|skip", "What a measure counts as where it is 0/0 (default 0)."),
    "drop_missing": Flag(bool, None, "Leave out incomplete rows, and count them."),
    "ignore_labels": Flag(
        list[str], "VALUE", "Leave out this label's rows. May be repeated.", "--ignore-label"
    ),
}


def spelling_of(option: str) -> str:
    """The flag for one of the library's options."""
    spelling = OPTION_FLAGS[option].spelling if option in OPTION_FLAGS else None
    return spelling or (f"-{option}" if len(option) == 1 else f"--{option.replace('_', '-')}")


@dataclass(frozen=True)
class OptionFlags:
    """Marks a command's argument that gathers the flags of these options."""

    names: Collection[str]


def options_of(function: Callable[..., object], without: Collection[str] = ()) -> OptionFlags:
    """The flags of whichever options a public function takes."""
    return OptionFlags(inspect.signature(function).parameters.keys() - set(without))


def text_flag(metavar: str, help: str) -> object:
    return typer.Option(metavar=metavar, help=help)


def output_flag(help: str, *spellings: str, may_be_folder: bool = False) -> object:
    """A file to write. It is announced as the flags are parsed, before anything is read."""

    def announced(path: Path | None) -> Path | None:
        if path is not None and not (may_be_folder and path.is_dir()):
            will_write(path)
        return path

    return typer.Option(*spellings, help=help, callback=announced)


_FILE_HELP = (
    "CSV, TSV or JSON (gzip and zstd too), xlsx, Parquet or Arrow; a folder or a quoted glob of "
    "parts; or - for standard input."
)
_LABEL_FILE_HELP = "Labels that are kept apart: see --on, or --plan. May be repeated."
_ON_HELP = "The column that joins --label-file to FILE, or row-number."
_SCORES_HELP = 'The scores; or objects, or "score_*". Repeat it for --combine, or for each class.'
_NO_HEADER_HELP = "The first line is data. Give columns by position, from 1."
_MATRIX_HELP = "A line for each true class: its name, then a cost under each chosen class."
_TABLE_HELP = "Write the groups, labels or classes, or else the estimates: .csv, .md or .tex."
_BASELINE_HELP = "Today's threshold or saved rule, to show the gain against."
_TRUTH_HELP = "COCO's JSON, YOLO's labels, qrels or masks; or with --events, their starts and ends."
_UNIT_HELP = "The rows are detections in these images or queries, and a missed one has no score."
_CORRECT_HELP = 'In a cascade, whether a stage was right: once for each, in order; or "correct_*".'
_PARTIAL_HELP = "Only some rows have labels, perhaps picked by their scores. All rows count."
_SAVED_HELP = "Save the result, for cutline apply."
FileFlag = Annotated[str, typer.Argument(metavar="FILE", help=_FILE_HELP)]
RuleFlag = Annotated[Path, typer.Argument(metavar="RULE", help="Saved by tune, train or bands.")]
ScoreFlag = Annotated[str | None, text_flag("COL", 'The scores; or objects, or "score_*".')]
ScoresFlag = Annotated[list[str] | None, text_flag("COL", _SCORES_HELP)]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")]
SavedFlag = Annotated[Path | None, output_flag(_SAVED_HELP, "--output", "-o")]
ReportFlag = Annotated[Path | None, output_flag("Write an HTML report here.")]
CapFlag = Annotated[int | None, text_flag("N", "Flag at most N rows, best first.")]
_PER_HELP = "Apply --max-flagged to each day or value of this column. May be repeated."
PerFlag = Annotated[list[str] | None, text_flag("COL", _PER_HELP)]
BaselineFlag = Annotated[str | None, text_flag("T|RULE", _BASELINE_HELP)]
_EVENTS_HELP = "The rows are in time. Count events caught and false alarms, and not rows."
EventsFlag = Annotated[bool, typer.Option("--events", help=_EVENTS_HELP)]
SeriesFlag = Annotated[str | None, text_flag("COL", "For events: each row's host or recording.")]
ValidateFlag = Annotated[bool, typer.Option(help="Estimate how the rule will do on new rows.")]


@dataclass(frozen=True, kw_only=True)
class Format:
    """What the user says of a file, where it cannot be told from the file itself."""

    separator: Annotated[str | None, text_flag("CHAR", "Between fields, if not detected.")] = None
    decimal: Annotated[str | None, text_flag("point|comma", "The decimal mark, if unclear.")] = None
    encoding: Annotated[str | None, text_flag("NAME", "The encoding, if not Unicode.")] = None
    sheet: Annotated[str | None, text_flag("NAME", "Which sheet of a workbook.")] = None
    quotes: Annotated[str | None, text_flag("double|none", "Whether quotes enclose values.")] = None
    no_header: Annotated[bool, typer.Option("--no-header", help=_NO_HEADER_HELP)] = False


@dataclass(frozen=True)
class FileFlags(Format):
    file: FileFlag


@dataclass(frozen=True)
class MeasureFlags(FileFlags):
    """A file, and what is wanted of its scores. Costs make a measure too."""

    measure: Annotated[str | None, text_flag("M", "f1 (the default), gmean, mcc...")] = None
    cost_fp: Annotated[str | None, text_flag("N|COL", "What a false alarm costs.")] = None
    cost_fn: Annotated[str | None, text_flag("N|COL", "What a miss costs.")] = None


@dataclass(frozen=True, kw_only=True)
class LabelFileFlags:
    label_file: Annotated[list[str] | None, text_flag("FILE", _LABEL_FILE_HELP)] = None
    on: Annotated[str | None, text_flag("COL", _ON_HELP)] = None


@dataclass(frozen=True)
class TruthFlags(FileFlags, LabelFileFlags):
    """Those of every command that reads labelled rows."""

    label: Annotated[str | None, text_flag("COL", 'The truth; or lists, or "is_*".')] = None
    report: ReportFlag = None
    table: Annotated[Path | None, output_flag(_TABLE_HELP)] = None
    as_json: JsonFlag = False


@dataclass(frozen=True)
class LabelledFlags(TruthFlags, MeasureFlags):
    """With a measure of the user's choice."""

    cost_matrix: Annotated[str | None, text_flag("FILE", _MATRIX_HELP)] = None


@dataclass(frozen=True, kw_only=True)
class ObjectFlags:
    """Those that make the data more than labels and scores."""

    truth: Annotated[Path | None, text_flag("PATH", _TRUTH_HELP)] = None
    iou: Annotated[float | None, text_flag("X", "The overlap for a match (default 0.5).")] = None
    match: Annotated[str | None, text_flag("box|mask|keypoints", "What must overlap.")] = None
    partial_labels: Annotated[bool, typer.Option("--partial-labels", help=_PARTIAL_HELP)] = False
    proxy: Annotated[str | None, text_flag("COL", "With that, a judge's label for every row.")] = (
        None
    )
    propensity: Annotated[str | None, text_flag("COL", "Or each row's chance of a label.")] = None
    events: EventsFlag = False
    series: SeriesFlag = None
    lead: Annotated[int | None, text_flag("N", "How many rows early an alarm may be.")] = None
    unit: Annotated[str | None, text_flag("COL", _UNIT_HELP)] = None
    category: Annotated[str | None, text_flag("COL", "Each detection's class.")] = None
    correct: Annotated[list[str] | None, text_flag("STAGE=COL", _CORRECT_HELP)] = None
    confidence: Annotated[list[str] | None, text_flag("STAGE=COL", "Likewise, its confidence.")] = (
        None
    )
    cost: Annotated[list[str] | None, text_flag("STAGE=N|COL", "Likewise, what it costs.")] = None


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """A command as Typer must see it, with a parameter for each flag.

    An argument that is a dataclass stands for its fields. One that is marked with `OptionFlags`
    stands for those flags, and holds the ones that were given, so defaults are the library's.
    """
    parameters = inspect.signature(command).parameters.values()
    bundles = {
        parameter.name: bundle
        for parameter in parameters
        if (bundle := _bundled(parameter.annotation))
    }

    def run(**arguments: object) -> None:
        for name, bundle in bundles.items():
            values = {flag.name: arguments.pop(flag.name) for flag in bundle}
            if isinstance(columns := values.get("by"), list):
                values["by"] = BETWEEN.join(columns)
            kind = command.__annotations__[name]
            arguments[name] = kind(
                **{key: value for key, value in values.items() if value is not None}
            )
        command(**arguments)

    flags = [flag for parameter in parameters for flag in bundles.get(parameter.name, [parameter])]
    flags.sort(key=_place_in_help)
    by_keyword = [flag.replace(kind=Parameter.KEYWORD_ONLY) for flag in flags]
    vars(run)["__signature__"] = inspect.Signature(by_keyword)
    run.__doc__ = command.__doc__
    return run


def _place_in_help(flag: Parameter) -> int:
    """Arguments keep their order. Then come the flags that most people need, and last those for
    a file's format."""
    if flag.default is Parameter.empty:
        return -1
    if flag.name in MOST_NEEDED:
        return MOST_NEEDED.index(flag.name)
    return len(MOST_NEEDED) + (flag.name in Format.__annotations__)


def _bundled(kind: type) -> list[Parameter]:
    if is_dataclass(kind):
        return list(inspect.signature(kind).parameters.values())
    marks = (mark for mark in get_args(kind) if isinstance(mark, OptionFlags))
    declared = {name for mark in marks for name in mark.names}
    return [_option_parameter(name) for name in OPTION_FLAGS if name in declared]


def _option_parameter(name: str) -> Parameter:
    flag = OPTION_FLAGS[name]
    option = typer.Option(spelling_of(name), metavar=flag.metavar, help=flag.help)
    annotation: object = Annotated[flag.kind | None, option]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
