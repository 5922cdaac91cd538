"""What every kind of rule has in common."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import fields, replace
from typing import Any, ClassVar, Literal, Self, TypeAlias, cast, get_type_hints

from cutline.atomic import write_text
from cutline.errors import InputError
from cutline.inputs.coding import Label
from cutline.inputs.columns import column_names, lookup, matching_columns
from cutline.measures.counts import Counts
from cutline.measures.goal import Direction
from cutline.rules.codec import decode_fields, encode
from cutline.rules.record import Finding, Tuning

FORMAT = "cutline"
VERSION = 1
_SHOWN = ("comparison", "labels", "classes", "offsets")

Comparison: TypeAlias = Literal[">=", "<="]
COMPARISONS: dict[Direction, Comparison] = {"higher": ">=", "lower": "<="}
DIRECTIONS: dict[Comparison, Direction] = {">=": "higher", "<=": "lower"}


class BaseRule(ABC):
    """A frozen dataclass that leads from scores to decisions.

    ``tuning`` is None for one made by hand.
    """

    kind: ClassVar[str]
    tuning: Tuning | None

    @abstractmethod
    def predict(
        self, y_score: Any, *, data: Any = None, by: Any = None, max_flagged: int | None = None
    ) -> Any:
        """Decide on new scores."""

    @abstractmethod
    def describe(self, score: str = "score") -> str:
        """The rule in words."""

    @property
    def value(self) -> float:
        """The measure on the rows it was tuned on. That is optimistic: see `validate`."""
        return self._tuned("value").value

    @property
    def counts(self) -> Counts:
        """The confusion matrix on the rows it was tuned on."""
        return self._tuned("counts").counts

    @property
    def measure(self) -> str | None:
        """The name of the measure it was tuned for."""
        return self.tuning.measure if self.tuning else None

    @property
    def pos_label(self) -> Label | None:
        """The class that it flags."""
        return self.tuning.pos_label if self.tuning else None

    @property
    def score_column(self) -> str | None:
        """The column, or pattern of columns, that it was tuned on."""
        return self.tuning.score_column if self.tuning else None

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What the user should know; each has ``code`` and ``message``."""
        return self.tuning.findings if self.tuning else ()

    def parts(self) -> tuple[str, str, dict[Any, str]] | None:
        """For a rule of several parts: what they are, what each has, and that in words."""
        return None

    def facts(self) -> dict[str, Any]:
        """The rule and its tuning as one flat mapping, which is what ``--json`` prints."""
        own = {name: value for name, value in self.to_dict().items() if name in _SHOWN}
        return (
            {"threshold": getattr(self, "threshold", None)}
            | own
            | vars(self._tuned("facts"))
            | {"estimate": None}
        )

    def noting(self, findings: Iterable[Finding]) -> Self:
        """The same rule, with more findings."""
        tuning = self._tuned("findings")
        tuning = replace(tuning, findings=(*tuning.findings, *findings))
        return cast(Self, replace(cast(Any, self), tuning=tuning))

    def to_dict(self) -> dict[str, Any]:
        """The rule's fields as its file holds them, with its direction as a comparison."""
        content = {field.name: getattr(self, field.name) for field in fields(cast(Any, self))}
        if "direction" in content:
            content["comparison"] = COMPARISONS[content.pop("direction")]
        # The long record goes last, so that a file opens with the decision.
        return dict(sorted(content.items(), key=lambda item: item[0] == "tuning"))

    @classmethod
    def from_dict(cls, content: Any, where: str = "") -> Self:
        """The inverse of `to_dict`, for JSON values."""
        hints = get_type_hints(cls)
        kinds = {field.name: hints[field.name] for field in fields(cast(Any, cls))}
        if kinds.pop("direction", None):
            kinds["comparison"] = Comparison
        values = decode_fields(content, kinds, where)
        if "comparison" in values:
            values["direction"] = DIRECTIONS[values.pop("comparison")]
        return cls(**values)

    def to_json(self) -> str:
        """The text of the rule's file."""
        content = {"format": FORMAT, "version": VERSION, "kind": self.kind} | self.to_dict()
        return json.dumps(encode(content), indent=2, allow_nan=False) + "\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rule as JSON, whole or not at all. `load` reads it back."""
        write_text(path, self.to_json())

    def _tuned(self, wanted: str) -> Tuning:
        if self.tuning is None:
            raise AttributeError(
                f"This rule was not tuned, so it has no {wanted}. Use cutline.evaluate."
            )
        return self.tuning

    def __repr__(self) -> str:
        own, t = self.describe(), self.tuning
        tuned = f"; {t.measure} {t.value:.4g} in sample, {t.rows:,} rows" if t else ""
        codes = ", ".join(dict.fromkeys(finding.code for finding in self.findings))
        return f"<{type(self).__name__}: {own}{tuned}{'; findings: ' + codes if codes else ''}>"

    def _named_by_label(self, scores: Any) -> Any:
        """Columns that all fit the pattern it was tuned on, such as p_*, under their labels."""
        names = column_names(scores) or []
        found = matching_columns(names, self.score_column or "")
        fits = found and len(found) == len(names) and self.score_column != "*"
        return {label: lookup(scores, name) for label, name in found.items()} if fits else scores

    def _refuse(self, **options: Any) -> None:
        """Refuse prediction options that this kind of rule has no use for."""
        reasons = {"by": "was not tuned by group", "max_flagged": "has no single kind of flag"}
        for name, value in options.items():
            if value is not None:
                raise InputError(f"This rule {reasons[name]}, so leave out `{name}`.")
