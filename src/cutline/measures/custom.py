"""Users' own measures."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from cutline.arrays import Floats
from cutline.errors import InputError, one_of
from cutline.measures.counts import Counts
from cutline.measures.measure import Average, Measure

_ARGUMENTS = {"rates": ("tpr", "tnr", "p"), "counts": ("tp", "fp", "fn", "tn")}


def measure(
    function: Callable[..., Any],
    *,
    of: Literal["rates", "counts"] = "rates",
    name: str | None = None,
    greater_is_better: bool = True,
    monotone: bool = False,
    average: Average | None = None,
) -> Measure:
    """Wrap your own function as a measure.

    Parameters
    ----------
    function : callable
        Takes ``(tpr, tnr, p)``, where ``p`` is the share of positives, or ``(tp, fp, fn, tn)``.
        It is called on arrays; a function that only takes numbers also works, more slowly.
        NaN, or a division by zero, means undefined.
    of : {"rates", "counts"}
        Which arguments the function takes.
    name : str, optional
        Shown in results and saved in rule files; by default the function's. It is only a name,
        even if a built-in measure has the same one.
    greater_is_better : bool
        False for a loss.
    monotone : bool
        Promise that more TP never makes the value worse and more FP never makes it better.
        Large inputs are then searched without a full sort.
    average : {"macro", "micro", "samples"}, optional
        How to average it over many labels or classes.

    Returns
    -------
    Measure
        It can be given wherever a measure's name can.

    Raises
    ------
    InputError
        If the function names its arguments in another order than it is given them.

    Examples
    --------
    >>> product = cutline.measure(lambda tpr, tnr, p: tpr * tnr, of="rates")
    >>> cutline.tune([0, 0, 1, 1], [0.1, 0.4, 0.6, 0.9], product).value
    1.0
    """
    one_of("of", of, tuple(_ARGUMENTS))
    if not callable(function):
        raise InputError(f"cutline.measure takes a function; got {type(function).__name__}.")
    _require_order(function, of)
    own_name = getattr(function, "__name__", "")
    name = name or (own_name if own_name.isidentifier() else "custom")
    wrapped = Measure(name, _UserFormula(function, of), greater_is_better, monotone)
    return (
        wrapped
        if average is None
        else wrapped.averaged(one_of("average", average, get_args(Average)))
    )


def _require_order(function: Callable[..., Any], of: str) -> None:
    """Arguments go by position, so a familiar name in the wrong place would get a wrong value."""
    expected = _ARGUMENTS[of]
    try:
        names = list(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return
    for name, wanted in zip(names, expected, strict=False):
        if name.lower() != wanted and name.lower() in (*expected, "fpr", "fnr"):
            raise InputError(
                f"The function takes {name} where it will be given {wanted}. With of={of!r} its "
                f"arguments are ({', '.join(expected)}), in that order."
            )


@dataclass(frozen=True)
class _UserFormula:
    function: Callable[..., Any]
    of: str

    def __call__(self, c: Counts) -> Floats:
        if self.of == "rates":
            arguments = [c.tp / c.positives, c.tn / c.negatives, c.positives / c.total]
        else:
            arguments = list(c.cells)
        arguments = list(np.broadcast_arrays(*arguments))
        try:
            # Copies, because the function may change its arguments in place.
            values = np.asarray(self.function(*(a.copy() for a in arguments)), dtype=float)
            if values.shape == arguments[0].shape:
                return values
        except (TypeError, ValueError):
            pass
        return np.asarray(np.vectorize(self._at_one_cut, otypes=[float])(*arguments))

    def _at_one_cut(self, *arguments: float) -> float:
        try:
            return float(self.function(*map(float, arguments)))
        except ZeroDivisionError:
            return np.nan
        except (TypeError, ValueError) as error:
            expected = f"({', '.join(_ARGUMENTS[self.of])})"
            raise InputError(
                f"The measure's function failed on {arguments}: {error}. With of={self.of!r} it "
                f"must take {expected} and return one number."
            ) from error
