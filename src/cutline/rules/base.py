"""What every kind of rule has in common."""

import json
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, get_type_hints, overload

import numpy as np

from cutline.arrays import Array, Floats, Indices
from cutline.atomic import write_text
from cutline.data.cautions import require_same_order
from cutline.data.columns import (
    LazyFrameT,
    column_names,
    in_memory,
    intersected,
    lazy_frame,
)
from cutline.data.containers import ScorePair
from cutline.data.values import Label
from cutline.errors import InputError, NeedsMemoryError
from cutline.measures import CATALOGUE, Counts, Direction, Measure
from cutline.measures.goal import Operator
from cutline.messages import Option, quoted
from cutline.rules.caps import Cap
from cutline.rules.codec import DamageError, decode_fields, for_loggers, to_plain_object
from cutline.rules.locating import Named
from cutline.rules.needs import Needs
from cutline.rules.notebook import as_html
from cutline.rules.one_row import as_one_row, of_one_row
from cutline.rules.record import (
    Finding,
    ScoreSource,
    Tuning,
    blank_record,
    checksum_of,
    has_record,
    without_checksum,
)
from cutline.rules.sql import Dialect
from cutline.tally.tally import ScoreScale

_FLOATS = float, np.floating
FORMAT = "cutline"
VERSION = 4
_IN_FACTS = (
    "comparison",
    "labels",
    "classes",
    "offsets",
    "otherwise",
    "hold",
    "quiet",
    "combine",
    "added",
)

OPERATORS: dict[Direction, Operator] = {"higher": ">=", "lower": "<="}
DIRECTIONS: dict[Operator, Direction] = {">=": "higher", "<=": "lower"}


# Every class of rule, by the kind that its files name.
KINDS: dict[str, type["BaseRule"]] = {}


class TwoModels(Protocol):
    """An old and a new model's scores for the same rows. A key names one of a row's scores."""

    @property
    def keys(self) -> list[Label]: ...

    @property
    def groups(self) -> list[Label]: ...

    def only(self, keys: list[int]) -> Self:
        """The scores of the keys at these positions."""

    def in_groups(self, groups: list[int]) -> Self:
        """The rows of the groups at these positions."""

    def matched(
        self, threshold: float, direction: Direction, old: Tuning
    ) -> tuple[float, Tuning | None]:
        """The threshold that flags as many new scores as this one does old ones, and its record."""

    def moved(self, threshold: float, direction: Direction) -> float:
        """The threshold alone."""

    def each_moved(
        self, thresholds: Mapping[Any, float], direction: Direction
    ) -> tuple[float, ...]:
        """The same for each key's threshold, on that key's rows."""

    def record(self, old: Tuning, changed: int) -> Tuning:
        """Copy the settings, and clear the results."""


@dataclass(frozen=True, eq=False, repr=False)
class BaseRule(ABC):
    """What every rule can do. A rule is frozen data that leads from scores to decisions.

    Attributes
    ----------
    threshold
        A number, or one for each group, band or label; None for a rule that has none.
    direction : {"higher", "lower"}
        Which scores are flagged.
    tuning : Tuning or None
        What it was tuned for and on; None for a rule made by hand.

    Examples
    --------
    >>> isinstance(cutline.tune([0, 1], [0.2, 0.9]), cutline.BaseRule)
    True
    """

    kind: ClassVar[str]
    # What a sentence calls it.
    _noun: ClassVar[str] = "rule"

    # Each kind has these as a field or a property, and gives its threshold an exact type.
    if TYPE_CHECKING:

        @property
        def threshold(self) -> Any: ...
        @property
        def direction(self) -> Direction: ...
        @property
        def tuning(self) -> Tuning | None: ...

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "kind" in vars(cls):
            KINDS.setdefault(cls.kind, cls)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A pickle holds the JSON form, so that it does not depend on how the code is laid out."""
        if KINDS.get(self.kind) is not type(self):
            return super().__reduce__()
        return from_json, (self.to_json(),)

    @property
    @abstractmethod
    def _needs(self) -> Needs:
        """What it must be given in order to decide."""

    @overload
    def predict(self, y_score: float, *, data: Any = None, by: Any = None) -> Any: ...
    @overload
    def predict(
        self,
        y_score: str | list[str] | None = None,
        *,
        data: LazyFrameT,
        by: Any = None,
        max_flagged: int | None = None,
        per: Any = None,
    ) -> LazyFrameT: ...
    @overload
    def predict(
        self,
        y_score: Any = None,
        *,
        data: Any = None,
        by: Any = None,
        max_flagged: int | None = None,
        per: Any = None,
    ) -> Array: ...

    def predict(
        self,
        y_score: Any = None,
        *,
        data: Any = None,
        by: Any = None,
        max_flagged: int | None = None,
        per: Any = None,
    ) -> Any:
        """Decide on new scores.

        Parameters
        ----------
        y_score : array-like or str, optional
            Finite scores, in any form that `tune` takes. Named columns are matched by name, and
            others by position. For a `TableModel`, the frame of raw columns. One row is a number,
            a record such as a dict, or a flat list of its several scores, and gives a plain Python
            value. With ``data``, it defaults to the columns that the rule was tuned on.
        data : data frame, optional
            Where named columns are, among them the costs that a `CostRule` reads.
        by : array-like or str, optional
            Each row's group, if the rule was tuned by group. With ``data`` it defaults to the
            column that the rule was tuned by.
        max_flagged : int, optional
            Flag at most this many in the batch, best scores first. Of tied scores, the
            earlier rows go first.
        per : array-like, str or list of str, optional
            Apply ``max_flagged`` to each value of this column, or of these, and not to the whole
            batch. Times count by their day, in their own zone.

        Returns
        -------
        ndarray or data frame
            True where flagged, in the shape of the scores; or an action or a class for each row.
            Several labels come in the form of their scores, and mappings give lists of labels.
            A lazy ``data`` is returned, still lazy, with a ``decision`` column, or for several
            labels a ``decision_*`` for each. Only a rule that has no SQL form collects its columns.

        Raises
        ------
        InputError
            If a score is missing, or the scores do not fit the rule.

        Warns
        -----
        CutlineWarning
            If many scores lie far outside the range that the rule was tuned on, or if
            ``max_flagged`` had to part tied scores.

        Examples
        --------
        >>> cutline.Rule(0.5).predict([0.1, 0.6, 0.9], max_flagged=1)
        array([False, False,  True])
        """
        is_bare = data is None and by is None and max_flagged is None and per is None
        is_number = is_bare and isinstance(y_score, _FLOATS)
        if is_number and (decision := self._of_number(float(y_score))) is not None:
            return decision
        needs = self._needs
        if y_score is None and data is not None and lazy_frame(data) is None:
            y_score, data = self._as_tuned(data)
        is_given = y_score is not None or data is None
        if is_given and (row := as_one_row(y_score, data, by, needs, self._scale_tuning)):
            decisions = self.predict(
                row.scores, data=row.data, by=row.by, max_flagged=max_flagged, per=per
            )
            return of_one_row(decisions)
        self._refuse_unwanted_groups(by)
        if per is not None and max_flagged is None:
            raise InputError(
                Option("per"), " says where a cap applies. Add ", Option("max_flagged")
            )
        if max_flagged is not None and not self._takes_a_cap:
            raise InputError(
                "This rule has no ranked flags to cap, so leave out ", Option("max_flagged")
            )
        if not (hasattr(y_score, "dtype") or needs.features) and lazy_frame(y_score) is not None:
            y_score, data = self._collected(y_score, data, [by, per])
        if by is None and data is not None:
            by = needs.by
        require_same_order({"y_score": y_score, "by": by, "per": per, "data": data})
        frame = lazy_frame(data)
        if frame is not None and not intersected(by, column_names(data)):
            return self._decide_lazily(
                frame, _as_names(y_score), by, Cap.of(max_flagged, per, data)
            )
        if y_score is None and frame is not None:
            y_score = self._as_tuned(data)[0]
        data = in_memory(data, [y_score, by, per, needs.number_columns])
        return self._decide(y_score, data, by, Cap.of(max_flagged, per, data))

    def _collected(self, scores: Any, data: Any, beside: list[Any]) -> tuple[Any, Any]:
        """A lazy frame that stands for the scores, and not as ``data``, from one query."""
        if data is not None and data is not scores:
            raise InputError("Give a lazy frame once, as data=, and its columns by their names.")
        needs = self._needs
        names = [needs.number_columns, *beside, needs.by] if needs.columns else ["*"]
        table = in_memory(scores, names if data is not None else names[:1])
        return table, None if data is None else table

    def _as_tuned(self, table: Any) -> tuple[Any, Any]:
        """The scores and the data, for a table that has the columns of tuning."""
        if self._needs.features:
            return table, None
        keys = self._needs.key_names or (self._needs.has_class_scores and self._needs.classes)
        if names := self._needs.columns or (not self.score_column and keys):
            return list(map(str, names)), table
        if self.score_column is None:
            raise InputError(
                'The rule does not know its column. Name it: predict("score", data=...).'
            )
        return self.score_column, table

    def _refuse_unwanted_groups(self, by: Any) -> None:
        if by is not None and self._needs.segments is None:
            raise InputError("This rule was not tuned by group, so leave out ", Option("by"))

    @property
    def _takes_a_cap(self) -> bool:
        """Whether it has one kind of flag, in some order."""
        return False

    def _of_number(self, score: float) -> bool | None:
        """A short way for a service, if the rule has one."""
        return None

    @property
    def _score_pair(self) -> ScorePair | None:
        """If it was tuned on a score for each of two classes, how it makes one of them."""
        return self._scale_tuning.score_pair if self._scale_tuning else None

    @property
    def _scale_tuning(self) -> Tuning | None:
        """The tuning whose range of scores new ones are held against."""
        return self.tuning

    @abstractmethod
    def _decide(self, y_score: Any, data: Any, by: Any, cap: Cap | None) -> Any:
        """`predict`, in memory."""

    def _decide_lazily(self, frame: Any, named: Named, by: Any, cap: Cap | None) -> Any:
        """`predict`, on a Narwhals lazy frame."""
        raise NeedsMemoryError("This rule needs the rows in memory. Collect the frame first.")

    @abstractmethod
    def describe(self, score: str = "score") -> str:
        """The rule in words, in which the score has this name."""

    @property
    def _verb(self) -> str:
        """What it does with the rows that it picks."""
        return "answer" if self.tuning and self.tuning.is_about_answers else "flag"

    def to_sql(
        self,
        column: str | None = None,
        *,
        by: str | None = None,
        dialect: Dialect = "ansi",
        table: str | None = None,
    ) -> str | dict[Label, str]:
        """The rule as SQL. One that is more than thresholds and offsets raises `InputError`."""
        raise InputError(f"This rule ({self.describe()}) has no SQL form. Use it as it is.")

    def _rules_for(self, groups: Sequence[Any]) -> Sequence["BaseRule"]:
        """The rule that decides in each of these groups, and that has none of its own."""
        return [self] * len(groups)

    @property
    def _of_other_groups(self) -> "BaseRule":
        """The same for a group that it does not know."""
        return self

    def band(self, action: str) -> "BaseRule":
        """The rule for one action of `Bands`."""
        raise InputError(f"This rule has no bands, so none is called {quoted(action)}.")

    def _on_scores(self) -> "BaseRule":
        """The rule that can be judged on scores: one that makes a single decision from them."""
        return self

    def _deciding_by(self, rule: "BaseRule") -> "BaseRule":
        """The inverse of `_on_scores`: a model keeps its way of making the scores."""
        changes: dict[str, Any] = {"rule": rule}
        return replace(self, **changes) if self._needs.features else rule

    def scores(self, table: Any) -> Floats:
        """Its own scores, for a rule that needs features."""
        raise InputError("This rule is no model, so it makes no scores.")

    def _reading_options(self) -> dict[str, object]:
        """The options with which its tuning rows were read, and so new labelled rows should be."""
        needs = self._needs
        options = {"pos_label": self.pos_label, "by": needs.by}
        options["row_id"], options["label_name"] = needs.long or (None, None)
        return {name: value for name, value in options.items() if value is not None}

    def _saved_measure(self) -> Measure | None:
        """The measure to judge it by, if it knows one."""
        return self.tuning.saved_measure() if self.tuning else None

    def _was_fitted_on(self, rows: int, scale: ScoreScale) -> bool:
        """Whether these look like the scores of a model's own training rows."""
        return False

    def _carried(self, scores: TwoModels) -> Self:
        """With each threshold moved to another model's scores, and a record that claims nothing."""
        return self._moved(scores)._with_tuning(scores.record(self._record, 0))

    @property
    def _record(self) -> Tuning:
        record = self.tuning or blank_record(self.pos_label)
        return record if self.tuning else replace(record, label_column=self.label_column)

    def _moved(self, scores: TwoModels) -> Self:
        raise InputError(
            "This kind of rule is more than thresholds, so it cannot be carried over. Tune it "
            "again on the new model's scores."
        )

    def _reading(self, source: ScoreSource) -> Self:
        """The rule, and each rule within it, with other scores as its own."""
        tuning = self.tuning
        return self._with_tuning(
            tuning and replace(tuning, score_column=source.column, score_pair=source.pair)
        )

    def _with_paths(self, nested: Mapping[str, tuple[str, ...]]) -> Self:
        """Knowing which of its columns are fields of objects. ``nested`` has a table's, by name."""
        needs = self._needs
        names = {self.score_column, needs.by, *needs.number_columns}
        paths = tuple(path for name, path in nested.items() if name in names)
        if self.tuning is None or paths == self.tuning.nested:
            return self
        return self._with_tuning(replace(self.tuning, nested=paths))

    def _monitored(self) -> tuple[str | None, "BaseRule"]:
        """The thresholds that `monitor` follows, and their action if they are one band's."""
        raise InputError(
            f"Only thresholds on one score can be monitored; this rule is to {self.describe()}. "
            "Evaluate it on fresh labels, or make a budget for each score and monitor those."
        )

    def _tops(self, y_score: Any, data: Any) -> tuple[Indices, Array]:
        """For a rule with a way out: each new row's top class, and its score."""
        raise NotImplementedError

    def _as_margins(self, y_score: Any, y_true: Any, data: Any) -> tuple[Floats, Floats | None]:
        """For the same: by how much each row is answered, and whether rightly; NaN if unknown."""
        raise NotImplementedError

    @property
    def switched_off(self) -> frozenset[Label]:
        """The labels or groups in which no score is flagged."""
        return frozenset()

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
        return self._scale_tuning.pos_label if self._scale_tuning else None

    @property
    def score_column(self) -> str | None:
        """The column, or pattern of columns, that it was tuned on."""
        return self.tuning.score_column if self.tuning else None

    @property
    def label_column(self) -> str | None:
        """The column, or pattern of columns, that held the truth."""
        return self._scale_tuning.label_column if self._scale_tuning else None

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What the user should know; each has ``code`` and ``message``."""
        return self.tuning.findings if self.tuning else ()

    def _parts(self) -> tuple[str, str, dict[Any, str]] | None:
        """For a rule of several parts: what they are, what each has, and that in words."""
        return None

    def facts(self) -> dict[str, Any]:
        """The rule and its tuning as one flat mapping, which is what ``--json`` prints."""
        rule_facts = {name: value for name, value in self.to_dict().items() if name in _IN_FACTS}
        tuning = self._tuned("facts")
        record = {field.name: getattr(tuning, field.name) for field in fields(tuning) if field.repr}
        return {"threshold": self.threshold, **rule_facts, **record, "estimate": None}

    def metrics(self, prefix: str = "") -> dict[str, float]:
        """The threshold, and in sample the value, counts, precision and recall: for a logger."""
        threshold = self.threshold
        threshold = (
            dict(enumerate(threshold.tolist())) if isinstance(threshold, np.ndarray) else threshold
        )
        numbers = {"threshold": threshold}
        if isinstance(threshold, dict):
            numbers = {f"threshold/{name}": cut for name, cut in threshold.items()}
        if self.tuning and not self.tuning.is_stale:
            numbers |= {self.tuning.measure: self.value, **self.counts.to_dict()}
            if self.counts.positives and not (self._needs.stages or self._needs.classes):
                counts = self.counts.at_prevalence(self.tuning.prevalence)
                numbers |= {
                    name: float(CATALOGUE[name](counts)) for name in ("precision", "recall")
                }
        return for_loggers(numbers, prefix)

    def _without_tuning(self) -> Self:
        """The same decisions, with no record of tuning, and so no scale to warn of."""
        return self._with_tuning(None)

    def _with_tuning(self, tuning: Tuning | None) -> Self:
        changes: dict[str, Any] = {"tuning": tuning}
        return replace(self, **changes)

    def _noting(self, findings: Iterable[Finding]) -> Self:
        """The same rule, with more findings."""
        tuning = self._tuned("findings")
        return self._with_tuning(replace(tuning, findings=(*tuning.findings, *findings)))

    def to_dict(self) -> dict[str, Any]:
        """The rule's fields as plain JSON values, as its file holds them."""
        content = {field.name: getattr(self, field.name) for field in fields(self)}
        if "direction" in content:
            content["comparison"] = OPERATORS[content.pop("direction")]
        # The long record goes last, so that a file opens with the decision.
        return to_plain_object(dict(sorted(content.items(), key=lambda item: item[0] == "tuning")))

    @classmethod
    def _from_dict(cls, content: Any, where: str = "") -> Self:
        """The inverse of `to_dict`."""
        hints = get_type_hints(cls)
        kinds = {field.name: hints[field.name] for field in fields(cls)}
        if kinds.pop("direction", None):
            kinds["comparison"] = Operator
        values = decode_fields(content, kinds, where)
        if "comparison" in values:
            values["direction"] = DIRECTIONS[values.pop("comparison")]
        summary = values.get("tuning") and values["tuning"].summary
        # A way out keeps a summary of margins, which are answered from the highest.
        direction = "higher" if "otherwise" in values else values.get("direction")
        if summary and direction and not summary.runs(direction):
            raise DamageError("the edges of its summary run the wrong way")
        return cls(**values)

    def _file(self) -> dict[str, object]:
        content = self.to_dict()
        checksum = {"checksum": checksum_of(content)} if has_record(content) else {}
        return {"format": FORMAT, "version": VERSION, "kind": self.kind} | content | checksum

    def to_json(self) -> str:
        """The text of the rule's file."""
        return json.dumps(self._file(), indent=2, allow_nan=False) + "\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rule as JSON, whole or not at all. `load` reads it back."""
        write_text(path, self.to_json())

    def _tuned(self, wanted: str) -> Tuning:
        if self.tuning is None:
            raise AttributeError(f"This rule was not tuned, so has no {wanted}. Use evaluate.")
        if self.tuning.is_stale:
            raise AttributeError(
                f"This rule changed since tuning, so has no {wanted}. Use evaluate."
            )
        return self.tuning

    def __repr__(self) -> str:
        parts = [self.describe()]
        if (tuning := self.tuning) and not tuning.is_stale:
            is_unknown = tuning.labelled and math.isnan(tuning.value)
            value = "unknown" if is_unknown else f"{tuning.value:.4g} in sample"
            parts.append(f"{tuning.measure} {value}, {tuning.rows:,} rows")
        if codes := dict.fromkeys(finding.code for finding in self.findings):
            parts.append(f"findings: {', '.join(codes)}")
        return f"<{type(self).__name__}: {'; '.join(parts)}>"

    def _repr_html_(self) -> str:
        words = self.describe(self.score_column or "score")
        return as_html(words, self._parts(), self.findings)


def _as_names(y_score: Any) -> Named:
    are_names = isinstance(y_score, list) and all(isinstance(name, str) for name in y_score)
    if not (are_names or isinstance(y_score, str | None)):
        raise InputError("With a lazy frame as data, give every column by its name.")
    named: Named = y_score
    return named


def from_json(text: str) -> BaseRule:
    """The inverse of `BaseRule.to_json`. Pickles name this function, so it must never move."""
    content = json.loads(text)
    if (version := content.pop("version")) > VERSION:
        raise InputError("This rule was pickled by a newer Cutline. Upgrade Cutline.")
    del content["format"]
    return KINDS[content.pop("kind")]._from_dict(without_checksum(content, version))
