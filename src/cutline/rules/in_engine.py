"""Deciding inside a lazy engine: the result is the same lazy frame with one more column."""

from typing import Any

import narwhals as nw

from cutline.errors import InputError, counted, quoted, whole_number
from cutline.inputs.lazy_data import absent, distinct, fetch, looked_up, number, plain_column
from cutline.measures.goal import Direction

DECISION = "decision"


class LazyScores:
    """A checked column of scores, from which rules build their decisions.

    Checking takes one pass at once: left for later, a NaN would be flagged on most engines.
    """

    def __init__(self, frame: Any, score: Any, key: Any) -> None:
        if not isinstance(score, str) or not isinstance(key, str | None):
            raise InputError("With a lazy frame as data, give every column by its name.")
        schema = frame.collect_schema()
        if DECISION in schema:
            raise InputError(f'The frame already has a column "{DECISION}". Rename or drop it.')
        self.frame, self.score, self.key = frame, number(frame, score), key
        faults = {score: ~self.score.is_finite().fill_null(False)}
        if key is not None:
            plain_column(key, frame)
            faults[key] = absent(nw.col(key), schema[key])
        found = fetch(frame.select(**{n: f.cast(nw.Int64).sum() for n, f in faults.items()}))
        for name, count in found.row(0, named=True).items():
            if count:
                raise InputError(
                    f"Column {quoted(name)} has {counted(count, 'missing or infinite value')} "
                    "(null, NaN or inf). Those rows have no decision: mend or filter them first."
                )

    def keys(self) -> list[Any]:
        assert self.key is not None
        return distinct(self.frame, self.key, self.key)

    def reaches(self, threshold: Any, direction: Direction) -> Any:
        """``threshold`` is a number, or a mapping from each of `keys` to one."""
        if isinstance(threshold, dict):
            each = {key: float(own) for key, own in threshold.items()}
            threshold = looked_up(nw.col(str(self.key)), each)
        return self.score >= threshold if direction == "higher" else self.score <= threshold

    def capped(self, flagged: Any, direction: Direction, max_flagged: int | None) -> Any:
        if max_flagged is None:
            return flagged
        cap, higher = whole_number("max_flagged", max_flagged), direction == "higher"
        best = (
            self.frame.filter(flagged)
            .select(s=self.score)
            .top_k(cap + 1, by="s", reverse=not higher)
        )
        count, first_out = fetch(
            best.select(n=nw.len(), s=nw.col("s").min() if higher else nw.col("s").max())
        ).row(0)
        if count <= cap:
            return flagged
        return flagged & (self.score > first_out if higher else self.score < first_out)

    def first_of(self, actions: list[tuple[str, Any]], otherwise: str) -> Any:
        chosen = nw.lit(otherwise)
        for action, flagged in reversed(actions):
            chosen = nw.when(flagged).then(nw.lit(action)).otherwise(chosen)
        return chosen

    def decided(self, decision: Any) -> Any:
        return self.frame.with_columns(decision.alias(DECISION)).to_native()
