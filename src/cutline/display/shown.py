"""What every result can do: print, show in a notebook, and convert to a table or to JSON."""

import json
from abc import ABC, abstractmethod
from typing import Any

from cutline.display.blocks import Summary
from cutline.display.plain_text import as_text
from cutline.rules.codec import encode


class Shown(ABC):
    """A result."""

    @abstractmethod
    def summary(self) -> Summary:
        """The result in words and tables."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, which is what ``--json`` prints."""

    @abstractmethod
    def _records(self) -> list[dict[str, Any]]:
        """The rows of `to_frame`."""

    def to_json(self) -> str:
        """Strict JSON: infinite and undefined numbers are the strings "inf", "-inf" and "nan"."""
        return json.dumps(encode(self), indent=2, allow_nan=False)

    def to_frame(self, *, backend: Any = "polars") -> Any:
        """The estimates as a data frame: ``"polars"``, ``"pandas"`` or ``"pyarrow"``."""
        return frame_of(self._records(), backend)

    def __repr__(self) -> str:
        return as_text(self.summary())

    def _repr_html_(self) -> str:
        return render("notebook.html", summary=self.summary())


def frame_of(records: list[dict[str, Any]], backend: Any) -> Any:
    """Rows as a native data frame."""
    import narwhals as nw

    columns = {name: [record[name] for record in records] for name in records[0]}
    return nw.from_dict(columns, backend=backend).to_native()


def render(template: str, **values: Any) -> str:
    """Fill a template. Everything is escaped unless it is marked as safe."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cutline.display"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(**values)
