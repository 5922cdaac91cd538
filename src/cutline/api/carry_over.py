"""`carry_over`: the rule for a new model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar, Unpack

import numpy as np

from cutline.errors import InputError
from cutline.inputs.cautions import require_same_order
from cutline.inputs.columns import in_memory
from cutline.inputs.entries import read_entries
from cutline.inputs.same_value import Label
from cutline.messages import counted, listed
from cutline.options import CarryOptions, takes_options
from cutline.rules import BaseRule, Finding, warn_of
from cutline.rules.carrying import carried, reading
from cutline.tasks.two_models import FEWEST_TO_MATCH, read_pairs

RuleT = TypeVar("RuleT", bound=BaseRule)

# A count of flags that ties move by more than this share is worth a warning.
MOST_MISMATCH = 0.1
ASSUMPTION = (
    "Equal numbers of flags say nothing of their quality, so no figure or guarantee carries over. "
    "Evaluate the rule once there are labels."
)


@takes_options
def carry_over(
    rule: RuleT, old_scores: Any, new_scores: Any, **options: Unpack[CarryOptions]
) -> RuleT:
    """Move a rule to a new model, so that it flags as many rows as before. It needs no labels.

    Each threshold is moved alone, so each group, band and label keeps its own number of flags.
    If the new scores are a rising function of the old, no decision changes.

    Parameters
    ----------
    rule : BaseRule
        A rule of thresholds: one, or one for each group, band, label, score or ordered class.
    old_scores, new_scores : array-like or str
        Both models' scores for the same recent rows, in any form that the rule decides on. The new
        rule reads the new scores' column, if they have a name.
    data : data frame, optional
        Where named columns are. Of a lazy frame, only those columns are collected.
    by : array-like or str, optional
        Each row's group, if the rule was tuned by group.

    Returns
    -------
    BaseRule
        A rule of the same kind, for the new scores. ``tuning.changed`` is how many decisions on
        these rows differ, and the finding ``carried_over`` puts that in words. It has no ``value``
        and no guarantee.

    Raises
    ------
    InputError
        If the scores do not fit the rule, the new ones run the other way, or the rule is more
        than thresholds.

    Warns
    -----
    CutlineWarning
        If too few rows lie beyond a threshold to place it by, or ties change the number of flags.

    Examples
    --------
    >>> old = [0.1, 0.4, 0.6, 0.9] * 10
    >>> rule = cutline.carry_over(cutline.Rule(0.5), old, [10, 70, 30, 90] * 10)
    >>> rule.threshold, rule.tuning.changed
    (70.0, 20)
    """
    _require_movable(rule)
    by = options.get("by")
    data = options.get("data")
    by = rule.needs.by if by is None and data is not None else by
    require_same_order({"old_scores": old_scores, "new_scores": new_scores, "by": by, "data": data})
    data = in_memory(data, [old_scores, new_scores, by, rule.needs.long])
    pairs, source = read_pairs(rule, old_scores, new_scores, by, data)
    before = rule.predict(old_scores, data=data, by=by)
    moved = reading(carried(rule, pairs), source)
    change = _Change.between(
        before, moved.predict(new_scores, data=data, by=by), rule.needs.key_names
    )
    assert moved.tuning is not None
    findings = (*_check_placing(pairs.barely_placed), *change.findings())
    warn_of(findings)
    tuning = replace(moved.tuning, rows=change.rows, changed=change.changed, findings=findings)
    return moved._with_tuning(tuning)


def _require_movable(rule: BaseRule) -> None:
    if not isinstance(rule, BaseRule):
        raise InputError("carry_over takes a rule first. For a bare threshold, give Rule(0.5).")
    if rule.needs.features:
        raise InputError("A model makes its own scores. To move its threshold, give model.rule.")
    if rule.needs.scores == "bands" and rule.needs.columns:
        raise InputError("These bands read several columns. Carry each band over alone.")


def _check_placing(thresholds: list[float]) -> Iterator[Finding]:
    if thresholds:
        shown = listed((float(f"{each:.4g}") for each in dict.fromkeys(thresholds)), most=5)
        yield Finding(
            "few_rows_to_match",
            f"Fewer than {FEWEST_TO_MATCH} of these rows lie on one side of the old threshold "
            f"{shown}, so its new place is a guess, and other rows may get many times the flags. "
            "Give both models' scores for more rows.",
            grave=True,
        )


@dataclass(frozen=True)
class _Change:
    """``flags`` are the old and the new number, where decisions are flags."""

    rows: int
    changed: int
    flags: tuple[int, int] | None

    @classmethod
    def between(cls, before: Any, after: Any, names: tuple[Label, ...] | None) -> "_Change":
        if isinstance(before, np.ndarray) and before.ndim == 1:
            flags = (int(before.sum()), int(after.sum())) if before.dtype == bool else None
            return cls(len(before), int(np.count_nonzero(before != after)), flags)
        rows, old = _tags(before, names)
        _, new = _tags(after, names)
        return cls(rows, len(old ^ new), (len(old), len(new)))

    def findings(self) -> Iterator[Finding]:
        words = f"On {counted(self.rows, 'row')}, {counted(self.changed, 'decision')} changed."
        if self.flags:
            old, new = self.flags
            words += f" The old rule raised {counted(old, 'flag')}, and this one raises {new:,}."
            if abs(new - old) > MOST_MISMATCH * old:
                message = (
                    f"The flags went from {old:,} to {new:,}. Equal scores cannot be split, and "
                    "several new scores may overlap in other ways. Check that you can take that."
                )
                yield Finding("count_not_matched", message, grave=True)
        yield Finding("carried_over", f"{words} {ASSUMPTION}")


def _tags(decisions: Any, names: tuple[Label, ...] | None) -> tuple[int, set[tuple[int, str]]]:
    """The number of rows, and each flag's row and label, from any form that `predict` gives."""
    if isinstance(decisions, list):
        return len(decisions), {(row, str(tag)) for row, own in enumerate(decisions) for tag in own}
    entries = read_entries(decisions, "decisions")
    known = list(map(str, entries.names or names or range(entries.label_count)))
    rows, labels = entries.places(entries.values.astype(bool))
    return len(entries), set(zip(rows.tolist(), (known[label] for label in labels), strict=True))
