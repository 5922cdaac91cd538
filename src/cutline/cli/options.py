"""Options that several commands share, each declared once."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

File = Annotated[
    str,
    Argument(
        metavar="FILE",
        help="CSV, TSV, JSON Lines (any of them gzipped), xlsx, Parquet (a file, a folder or a "
        "quoted glob), or - for standard input.",
    ),
]
Label = Annotated[
    str | None,
    Option(
        metavar="COL", help="The true classes. For several labels: lists, or a pattern ('is_*')."
    ),
]
Score = Annotated[
    str | None,
    Option(metavar="COL", help="The scores. For several labels or classes: objects, or 'score_*'."),
]
Measure = Annotated[
    str | None,
    Option(metavar="M", help="f1 (the default), f2, gmean, youden, mcc, recall and so on."),
]
Method = Annotated[
    str, Option(metavar="M", help="exact (best on these rows), smooth (best on new rows) or prior.")
]
SubjectTo = Annotated[
    list[str] | None,
    Option(metavar="TEXT", help='A requirement such as "precision>=0.9". May be repeated.'),
]
Prevalence = Annotated[
    float | None,
    Option(metavar="P", help="Production's share of positives, if the file's differs."),
]
Positive = Annotated[str | None, Option(metavar="VALUE", help="The class to flag.")]
Direction = Annotated[
    str | None, Option(metavar="WAY", help="Which scores are flagged: higher (default) or lower.")
]
Weight = Annotated[str | None, Option(metavar="COL", help="A column of row weights.")]
ZeroDivision = Annotated[
    str, Option(metavar="0|1|skip", help="What a measure counts as where it is 0/0.")
]
DropMissing = Annotated[
    bool, Option("--drop-missing", help="Leave out incomplete rows, and count them.")
]
IgnoreLabel = Annotated[
    list[str] | None,
    Option(metavar="VALUE", help="Leave out rows with this label. May be repeated."),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of text.")]
Saved = Annotated[Path | None, Option("--output", "-o", help="Save the result, for cutline apply.")]
Separator = Annotated[str | None, Option(metavar="CHAR", help="Between fields, if not detected.")]
Decimal = Annotated[
    str | None, Option(metavar="point|comma", help="The decimal mark, if not detected.")
]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The text encoding, if not detected.")]
CostFp = Annotated[
    str | None, Option(metavar="N|COL", help="What a false alarm costs: a number or a column.")
]
CostFn = Annotated[
    str | None, Option(metavar="N|COL", help="What a miss costs: a number or a column.")
]
Groups = Annotated[
    str | None,
    Option(metavar="COL", help="Rows with the same value belong together (one patient)."),
]
Time = Annotated[
    str | None, Option(metavar="COL", help="Validate by tuning on the past, scoring what follows.")
]
Folds = Annotated[
    int | None, Option(metavar="K", help="Validate on K folds, or K steps of --time.")
]
ConfidenceLevel = Annotated[float, Option(metavar="C", help="The width of intervals.")]
Report = Annotated[Path | None, Option(help="Write a self-contained HTML report here.")]
Sheet = Annotated[
    str | None, Option(metavar="NAME", help="The sheet of a workbook that has several.")
]
PerLabel = Annotated[
    bool | None,
    Option("--per-label/--shared", help="A threshold for each label, or one for all."),
]
PerRow = Annotated[bool, Option("--per-row", help="Give each row its best expected labels.")]
MinLabels = Annotated[int | None, Option(metavar="N", help="The fewest labels a row.")]
MaxLabels = Annotated[int | None, Option(metavar="N", help="The most labels a row.")]
RowId = Annotated[
    str | None, Option(metavar="COL", help="In a long table: which row a line is about.")
]
LabelName = Annotated[
    str | None, Option(metavar="COL", help="In a long table: which label a line is about.")
]
Guarantee = Annotated[
    float | None, Option(metavar="G", help="The probability that --subject-to holds on new rows.")
]
By = Annotated[str | None, Option(metavar="COL", help="A threshold, or a result, for each group.")]
RuleFile = Annotated[Path, Argument(metavar="RULE", help="A file saved by tune, train or bands.")]
Validate = Annotated[bool, Option(help="Estimate how the rule will do on new rows, by resampling.")]
