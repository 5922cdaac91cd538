"""What every result can do: print, convert to a table or JSON, and make a page of HTML."""

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, ClassVar, Protocol, runtime_checkable

from cutline.atomic import write_text
from cutline.errors import InputError
from cutline.inference.estimate import Estimate
from cutline.messages import Message, Option, Wording, format_value
from cutline.report.explorer import Explorer
from cutline.report.summary import Grid, Picture, Summary, as_text
from cutline.report.tables import PartsTable, write_table
from cutline.rules import Finding
from cutline.rules.codec import for_loggers, to_plain_object
from cutline.rules.record import merged

GLOSSARY = {
    "Precision": "the share of flags that are right.",
    "Recall": "the share of positives that are flagged.",
    "Sensitivity": "the share of positives that are flagged.",
    "Specificity": "the share of negatives that are not flagged.",
    "NPV": "the share of unflagged rows that are negative.",
    "Prevalence": "the share of rows that are positive.",
    "Coverage": "the share of rows that are answered. Risk is the share of those that are wrong.",
    "F1": "a balance of precision and recall, from 0 to 1.",
    "Macro": "a mean over the labels or classes, in which rare ones count as much as common ones.",
    "Micro": "with all decisions counted together, so that common labels count most.",
    "Samples": "a mean over the rows.",
    "Kappa": "agreement with the truth beyond chance, where 1 is perfect.",
    "ROC AUC": "the chance that a positive is ranked before a negative, whatever the threshold.",
    "Interval": "the range that chance allows, given the number of rows.",
}


@dataclass(frozen=True)
class Provenance:
    """What the data is called, and the command or the call that made the result."""

    data: str | None
    command: str


def page(
    summary: Summary, explorers: Sequence[Explorer], pictures: Sequence[Picture], source: Provenance
) -> str:
    findings = [
        replace(finding, message=_without_code(finding.worded or finding.message))
        for finding in merged(summary.findings)
    ]
    summary = replace(
        summary,
        sentences=list(map(_without_code, summary.sentences)),
        grids=[grid.on_page or grid for grid in summary.grids],
    )
    cells = (
        cell for grid in summary.grids for row in (grid.header, *grid.rows[:20]) for cell in row
    )
    names = (name for explorer in explorers for name in explorer.names)
    text = " ".join([*summary.sentences, *cells, *names])
    return render(
        "report.html",
        summary=replace(summary, findings=findings),
        explorers=explorers,
        pictures=pictures,
        source=source,
        today=date.today().isoformat(),
        glossary={
            term: meaning
            for term, meaning in GLOSSARY.items()
            if re.search(rf"\b{term}\b", text, re.I)
        },
    )


def _without_code(message: str) -> str:
    """A reader of the page types nothing, so options are put in words."""

    def in_words(option: Option) -> str:
        setting = f"the setting \u201c{option.name.replace('_', ' ')}"
        has_value = option.value not in (None, True, ...)
        return f"{setting}: {option.value}\u201d" if has_value else f"{setting}\u201d"

    def unmarked(wording: Wording) -> str:
        words = wording.python.replace("`", "")
        return words if "cutline." in words else words.replace("_", " ")

    return str(Message(message).with_each(Wording, unmarked).with_each(Option, in_words))


def render(template: str, **values: object) -> str:
    """Fill a template. Everything is escaped unless it is marked as safe."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cutline.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(**values)


class Result(ABC):
    """What every result shares. Each prints as its summary."""

    findings: tuple[Finding, ...]
    _made_by: ClassVar[str]

    @abstractmethod
    def summary(self) -> Summary:
        """The result in words and tables."""

    @abstractmethod
    def _content(self) -> dict[str, object]:
        """`to_dict`, before it is made plain."""

    @abstractmethod
    def _records(self) -> list[dict[str, object]]:
        """The rows of `to_frame`."""

    def to_dict(self) -> dict[str, Any]:
        """The result as plain JSON values, which is what ``--json`` prints.

        Infinite and undefined numbers are the strings "inf", "-inf" and "nan".
        """
        return to_plain_object(self._content())

    @abstractmethod
    def _numbers(self) -> Mapping[str, float | Estimate | None]:
        """`metrics`, before intervals are taken apart."""

    def metrics(self, prefix: str = "") -> dict[str, float]:
        """The finite numbers as a flat dict, for a logger. Intervals end in _low and _high."""
        flat: dict[str, object] = {}
        for name, number in self._numbers().items():
            parts = vars(number) if isinstance(number, Estimate) else {"value": number}
            flat |= {
                f"{name}_{part}".removesuffix("_value"): value for part, value in parts.items()
            }
        return for_loggers(flat, prefix)

    def to_json(self) -> str:
        """`to_dict` as strict JSON."""
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def _parts_table(self) -> PartsTable | None:
        """For a rule of several parts, each beside its threshold."""
        return None

    def _table_for_file(self) -> tuple[Any, Grid]:
        """Its figures as a Polars frame, and as a reader is shown them."""
        table = self._parts_table()
        frame = self.to_frame(parts=table is not None)
        cells = [
            [format_value(cell) if isinstance(cell, float) else str(cell) for cell in row]
            for row in frame.rows()
        ]
        return frame, replace(table.grid("") if table else Grid("", frame.columns, cells), title="")

    def save_table(self, path: str | os.PathLike[str]) -> None:
        """Write the groups, labels or classes, or else the estimates: as .csv, .md or .tex.

        For `evaluate` with ``show``, it is the diagnostic table of those measures.
        """
        frame, shown = self._table_for_file()
        write_table(path, [frame.columns, *frame.rows()], shown)

    def _explorers(self) -> list[Explorer]:
        """The report's sliders."""
        return []

    @abstractmethod
    def _pictures(self) -> Iterator[Picture]:
        """The report's pictures, besides those that follow a slider."""

    def to_frame(self, *, parts: bool = False, backend: Any = "polars") -> Any:
        """The estimates as a data frame: ``"polars"``, ``"pandas"`` or ``"pyarrow"``.

        With ``parts=True``, the report's table of groups, labels, classes, scores or actions.
        """
        if parts:
            if (table := self._parts_table()) is None:
                raise InputError(
                    "This result has no groups, labels or other parts. Leave out parts."
                )
            return frame_of(table.columns(), backend)
        records = self._records()
        return frame_of(
            {name: [record[name] for record in records] for name in records[0]}, backend
        )

    def __repr__(self) -> str:
        return as_text(self.summary())

    def _repr_html_(self) -> str:
        summary = self.summary()
        return render("notebook.html", summary=replace(summary, findings=merged(summary.findings)))


def frame_of(columns: Mapping[str, object], backend: Any) -> Any:
    """Columns as a native data frame."""
    import narwhals as nw

    return nw.from_dict(columns, backend=backend).to_native()


@runtime_checkable
class Reportable(Protocol):
    """What a page needs of a result or a plan. ``_made_by`` names the function that gave it."""

    _made_by: ClassVar[str]

    def summary(self) -> Summary: ...
    def _explorers(self) -> list[Explorer]: ...
    def _pictures(self) -> Iterator[Picture]: ...


def save_report(
    result: Reportable, path: str | os.PathLike[str], *, data_name: str | None = None
) -> None:
    """Write a result as one self-contained HTML file, whole or not at all.

    Parameters
    ----------
    result : Evaluation, Validation, Comparison, Watch or Plan
        What `evaluate`, `validate`, `compare`, `monitor` or `sample` returned.
    path : str or path-like
        Where to write it.
    data_name : str, optional
        What the page calls the data, such as its file's name.

    Raises
    ------
    InputError
        If the result is of another kind, or the folder does not exist.

    Examples
    --------
    >>> import tempfile
    >>> result = cutline.evaluate([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], 0.5)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cutline.save_report(result, f"{folder}/report.html")
    """
    if not isinstance(result, Reportable):
        raise InputError(
            "A report needs the result of evaluate, validate, compare, monitor or sample."
        )
    write_report(
        result, result.summary(), path, Provenance(data_name, f"cutline.{result._made_by}")
    )


def write_report(
    result: Reportable, summary: Summary, path: str | os.PathLike[str], source: Provenance
) -> None:
    """`save_report`, with the result put in other words."""
    write_text(path, page(summary, result._explorers(), list(result._pictures()), source))
