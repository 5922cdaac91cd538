"""What every result can do: print, show in a notebook, and convert to a table or to JSON."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from cutline.display.blocks import Summary
from cutline.display.charts import Picture
from cutline.display.explorer import Explorer
from cutline.display.page import render
from cutline.display.parts_table import PartsTable
from cutline.display.plain_text import as_text
from cutline.errors import InputError
from cutline.rules.codec import for_loggers, to_plain_object
from cutline.rules.record import merged
from cutline.uncertainty.estimate import Estimate


class Result(ABC):
    """What every result shares. Each prints as its summary."""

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
            flat |= {f"{name}_{part}".removesuffix("_value"): own for part, own in parts.items()}
        return for_loggers(flat, prefix)

    def to_json(self) -> str:
        """`to_dict` as strict JSON."""
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def parts_table(self) -> PartsTable | None:
        """For a rule of several parts, each beside its threshold."""
        return None

    def table_for_file(self) -> Any:
        """What ``--table`` writes, as a Polars frame."""
        return self.to_frame(parts=self.parts_table() is not None)

    def explorers(self) -> list[Explorer]:
        """The report's sliders."""
        return []

    @abstractmethod
    def pictures(self) -> Iterator[Picture]:
        """The report's pictures, besides those that follow a slider."""

    def to_frame(self, *, parts: bool = False, backend: Any = "polars") -> Any:
        """The estimates as a data frame: ``"polars"``, ``"pandas"`` or ``"pyarrow"``.

        With ``parts=True``, the report's table of groups, labels, classes, scores or actions.
        """
        if parts:
            if (table := self.parts_table()) is None:
                raise InputError(
                    "This result has no groups, labels or other parts. Leave out parts."
                )
            return frame_of(table.columns(), backend)
        records = self._records()
        return frame_of({name: [each[name] for each in records] for name in records[0]}, backend)

    def __repr__(self) -> str:
        return as_text(self.summary())

    def _repr_html_(self) -> str:
        summary = self.summary()
        return render("notebook.html", summary=replace(summary, findings=merged(summary.findings)))


def frame_of(columns: Mapping[str, object], backend: Any) -> Any:
    """Columns as a native data frame."""
    import narwhals as nw

    return nw.from_dict(columns, backend=backend).to_native()
