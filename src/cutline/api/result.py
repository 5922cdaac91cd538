"""What every result can do: print, show in a notebook, and convert to a table or to JSON."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from cutline.display.blocks import Summary
from cutline.display.page import render
from cutline.display.plain_text import as_text
from cutline.rules.codec import to_plain_object


class Result(ABC):
    """What `Evaluation`, `Validation` and `Comparison` share. Each prints as its summary."""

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

    def to_json(self) -> str:
        """`to_dict` as strict JSON."""
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def to_frame(self, *, backend: Any = "polars") -> Any:
        """The estimates as a data frame: ``"polars"``, ``"pandas"`` or ``"pyarrow"``."""
        records = self._records()
        return frame_of({name: [each[name] for each in records] for name in records[0]}, backend)

    def __repr__(self) -> str:
        return as_text(self.summary())

    def _repr_html_(self) -> str:
        return render("notebook.html", summary=self.summary())


def frame_of(columns: Mapping[str, object], backend: Any) -> Any:
    """Columns as a native data frame."""
    import narwhals as nw

    return nw.from_dict(columns, backend=backend).to_native()
