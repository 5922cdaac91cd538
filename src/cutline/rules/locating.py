"""Which columns of a table hold a rule's scores."""

from collections.abc import Sequence
from typing import TypeAlias

from cutline.data.columns import matching_columns
from cutline.data.containers import ScorePair
from cutline.data.names import match_names
from cutline.data.values import Label
from cutline.errors import InputError
from cutline.messages import Wording, counted, listed, quoted
from cutline.rules.expression import Arithmetic, Field, Number, Score
from cutline.rules.needs import Needs
from cutline.rules.record import Tuning
from cutline.rules.scale import refuse_one_logit

# What the user said: a column, a pattern such as "p_*", several columns, or nothing.
Named: TypeAlias = str | Sequence[str] | None


def locate(
    scores: Sequence[Score],
    named: Named,
    needs: Needs,
    tuning: Tuning | None,
    columns: Sequence[str] | None = None,
) -> dict[Score, Number]:
    """Each score in terms of a table's fields. ``columns`` are the table's, if they are known."""
    if list(scores) == [Score()]:
        return {Score(): _one_score(named, tuning)}
    names = columns_of(scores, named, needs, tuning, columns)
    return {
        score: _one_score(name, score.tuning) for score, name in zip(scores, names, strict=True)
    }


def columns_of(
    scores: Sequence[Score],
    named: Named,
    needs: Needs,
    tuning: Tuning | None,
    columns: Sequence[str] | None,
) -> list[str]:
    """The column of each of a rule's several scores."""
    if isinstance(named, str) and "*" not in named:
        require_lone(scores, needs)
        return [named] * len(scores)
    pattern = named if isinstance(named, str) else tuning and tuning.score_column
    pattern = pattern if pattern and "*" in pattern else "*"
    if not isinstance(named, str | None):
        return _among(scores, list(named), pattern, needs)
    if columns is not None:
        fitting = matching_columns(list(columns), pattern).values() if named else columns
        return _among(scores, list(fitting), pattern, needs)
    if named and not needs.stages and any(_misfits(score, pattern) for score in scores):
        raise InputError(
            f"The rule reads the columns {listed(needs.columns or ())}, so name no other."
        )
    if needs.joins_scores and not (named or needs.columns or needs.stages):
        raise InputError('SQL needs the scores\' columns. Give a pattern, such as "score_*".')
    has_own_column = not (named and needs.stages)
    return [
        score.column if score.column and has_own_column else with_key(pattern, score.key)
        for score in scores
    ]


def require_lone(scores: Sequence[Score], needs: Needs) -> None:
    """Refuse one column for a rule that reads several."""
    if needs.stages and len(scores) <= 1:
        return
    if needs.actions:
        remedy = Wording("pass the frame that has them", "leave out --score")
        fault = (
            f"The bands were tuned on {listed(needs.columns or ())}, but all would get one score. "
        )
        raise InputError(fault, "For each to read its own column, ", remedy, ".")
    if needs.columns:
        raise InputError(
            f"The rule reads the columns {listed(needs.columns)}. Give them by name, or as a "
            'pattern such as "score_*".'
        )
    if needs.width != 1:
        raise InputError(
            f"The rule is for {counted(needs.width, 'score')} a row, and needs a column for each. "
            'Give a pattern, such as "score_*".'
        )


def _misfits(score: Score, pattern: str) -> bool:
    return bool(score.column) and not matching_columns([score.column], pattern)


def _among(scores: Sequence[Score], columns: list[str], pattern: str, needs: Needs) -> list[str]:
    """By the column of tuning, or else the key, bare or in the pattern; failing names, in order."""
    by_key = matching_columns(columns, pattern)
    tuned_on = match_names([score.column or "" for score in scores], columns)
    bare = match_names([score.key for score in scores], columns)
    in_pattern = match_names([score.key for score in scores], by_key)
    fitting = list(by_key.values())
    names = []
    for own_place, bare_place, pattern_place in zip(tuned_on, bare, in_pattern, strict=True):
        if own_place is not None:
            names.append(columns[own_place])
        elif pattern_place is not None:
            names.append(fitting[pattern_place])
        elif bare_place is not None:
            names.append(columns[bare_place])
    if len(names) == len(scores):
        return names
    if needs.key_names or needs.classes or needs.stages:
        wanted = listed(score.column or score.key for score in scores)
        raise InputError(
            f"The rule reads the scores {wanted}, and there are {listed(columns)}. Name them alike."
        )
    require_width(len(columns), needs)
    return [columns[score.position] for score in scores]


def require_width(width: int, needs: Needs) -> None:
    """For scores that go by position."""
    if width != needs.width:
        raise InputError(
            f"The rule is for {counted(needs.width, 'score')}, but each row has {width:,}. Give a "
            "column for each, in the same order."
        )


def with_key(pattern: str, key: Label | None) -> str:
    return pattern.replace("*", str(key), 1)


def _one_score(named: Named, tuning: Tuning | None) -> Number:
    own_column = tuning.score_column if tuning else None
    pair = tuning.score_pair if tuning else None
    named = own_column if named is None else named
    if pair and not isinstance(named, str | None) and len(named) == 2:
        return _of_pair(pair, [Field(name) for name in _in_order_of(pair, named)])
    if not isinstance(named, str) or not named or "\0" in named:
        how = Wording('to_sql("score")', "--score score")
        got = "" if named is None else f"; got {quoted(named)}"
        raise InputError("The rule needs the name of its column, as in ", how, f"{got}.")
    if not (tuning and pair):
        return Field(named)
    refuse_one_logit(named, tuning)
    if not (named == own_column or "*" in named or named in (pair.classes or ())):
        return Field(named)
    if pair.container == "list":
        return _of_pair(pair, [Field(named, item) for item in range(2)])
    if pair.container != "columns":
        raise InputError(
            f"The rule was tuned on both classes' scores inside {quoted(named)}, which only "
            "predict and apply can read there. Name a column that holds "
            f"{'their difference' if pair.is_difference else 'the positive one'}."
        )
    if pair.classes and "*" in named:
        return _of_pair(pair, [Field(with_key(named, name)) for name in pair.classes])
    if pair.is_difference:
        raise InputError(
            "The threshold is on the difference of two logits. Give a pattern for their "
            'columns, such as "logit_*" or "*", or name a column that holds the difference.'
        )
    return Field(named)


def _in_order_of(pair: ScorePair, columns: Sequence[str]) -> Sequence[str]:
    """Two columns, as the pair's classes stand if they are named after those."""
    return columns[::-1] if match_names(pair.classes or (), columns) == [1, 0] else columns


def _of_pair(pair: ScorePair, both: Sequence[Field]) -> Number:
    positive, negative = both[pair.positive], both[1 - pair.positive]
    return Arithmetic(positive, "-", negative) if pair.is_difference else positive
