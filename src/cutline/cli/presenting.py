"""A result on the terminal, in a report and in a table."""

from pathlib import Path

from cutline.api.comparison import Comparison
from cutline.api.evaluation import Evaluation
from cutline.api.save_report import Reportable, write_report
from cutline.api.validate import Validation
from cutline.api.watch import Watch
from cutline.atomic import write_text
from cutline.cli.flags import TruthFlags
from cutline.cli.printing import ARGUMENTS, shell_words, show
from cutline.display.blocks import Summary
from cutline.display.page import Provenance
from cutline.display.parts_table import as_csv
from cutline.errors import InputError


def present(result: Evaluation | Comparison | Watch, flags: TruthFlags) -> None:
    """Write whatever files are wanted of a result, and print it."""
    summary = result.summary()
    write_extras(result, summary, flags)
    content = result.to_dict() if flags.as_json else {}
    show(summary, content, as_json=flags.as_json, findings=result.findings)


def write_extras(
    result: Evaluation | Validation | Comparison | Watch, summary: Summary, flags: TruthFlags
) -> None:
    """The report, and the table."""
    if flags.table:
        _require_ending(flags.table, "--table", ".csv", ".txt")
        frame = result.table_for_file()
        # The mark tells Excel that the text is UTF-8.
        write_text(flags.table, "\ufeff" + as_csv([frame.columns, *frame.rows()]))
    if flags.report:
        report(result, summary, flags.report, flags.file)


def report(result: Reportable, summary: Summary, path: Path, file: str) -> None:
    _require_ending(path, "--report", ".html", ".htm")
    data = "standard input" if file == "-" else Path(file).name
    write_report(
        result, summary, path, Provenance(data, shell_words(["cutline", *ARGUMENTS.get()]))
    )


def _require_ending(path: Path, flag: str, usual: str, other: str) -> None:
    """A name such as x.md promises another format than the one that is written."""
    if path.suffix.lower() not in ("", usual, other):
        raise InputError(f"{flag} writes {usual[1:].upper()}, so end {path} in {usual}.")
