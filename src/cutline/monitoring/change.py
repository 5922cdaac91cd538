"""Whether new scores differ from the tuning rows', and when and where they moved.

Every test allows for chance in the tuning rows too, which no number of new rows can remove.

Periods differ even when all is well. So a run of them is judged against the ordinary spread
between the others, as in a random-effects meta-analysis, and the rest against the tuning rows.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.data.values import Label
from cutline.monitoring.reference import (
    EPSILON,
    QUANTILES,
    ROWS,
    Cell,
    Counter,
    Stratum,
    with_odds_times,
)
from cutline.probability.calibration import expit, logit

Change: TypeAlias = Literal["none", "prevalence", "scores"]

# How the chance of a false alarm is shared among the signals. The first is the best test for a
# moved share of positives.
SIGNAL_SHARES = np.array([0.7, 0.15, *[0.15 / len(QUANTILES)] * len(QUANTILES)])
# With rows enough anything is significant. The odds must also move by this share of themselves,
# and by so many times the ordinary spread between periods.
LEAST_MOVE = 0.05
LEAST_SPREADS = 2.5
# A quantile changes no decision, so it must move further.
LEAST_MOVES = np.array([LEAST_MOVE, LEAST_MOVE, *[0.4] * len(QUANTILES)])
MISFIT_LEVEL = 0.01
MIN_IN_A_BIN = 5


class Rates(NamedTuple):
    """The mean of each signal, along the last axis: in some new rows, and in tuning.

    Each is as sure as a rate of so many independent ``rows``, or ``tuning_rows``.
    """

    seen: Floats
    expected: Floats
    rows: Floats
    tuning_rows: Floats

    @classmethod
    def of(cls, strata: Sequence[Stratum]) -> "Rates":
        rows, seen, expected, variance, error, slack = np.sum(list(map(_sums, strata)), axis=0)
        if len(strata) > 1:
            # Each threshold lies between two tuning rows, and that doubt adds up over many.
            seen -= np.clip(seen - expected, -slack, slack)
        rate = np.clip(expected / rows, EPSILON, 1 - EPSILON)
        binomial = rows**2 * rate * (1 - rate)
        # A signal that never varied in tuning is taken for a plain rate.
        varies = variance > 100 * EPSILON * rows
        plain = np.sum([(s.effective.sum(), s.reference.effective_rows) for s in strata], axis=0)
        sure = np.where(varies, binomial / np.maximum([variance, error], 1e-300), plain[:, None])
        return cls(np.clip(seen / rows, 0, 1), rate, *sure)


def _sums(stratum: Stratum) -> Floats:
    reference = stratum.reference
    signals = reference.signals
    rows = stratum.rows.sum()
    mean = signals @ reference.shares
    squares = (signals - mean[:, None]) ** 2
    return np.array(
        [
            np.full(len(signals), rows),
            signals @ stratum.rows,
            rows * mean,
            rows * reference.design_effect * squares @ reference.shares,
            rows**2 * squares @ (reference.shares**2 / reference.sizes),
            rows * signals.max(axis=1) / reference.effective_rows / 2,
        ]
    )


class Spread(NamedTuple):
    """Of each signal's log-odds between periods: the variance, with its degrees of freedom, and
    the correlation of one period with the next."""

    variance: Floats | float = 0.0
    freedom: float = np.inf
    correlation: Floats | float = 0.0

    def of_mean(self, periods: Floats | float) -> Floats:
        """The variance of a mean over consecutive periods."""
        inflation = (1 + self.correlation) / (1 - self.correlation)
        return np.asarray(self.variance * np.minimum(inflation / periods, 1))


def pvalue_of_move(rates: Rates, spread: Spread, *periods: Floats | float) -> float:
    """Of any signal's move, where the two means are over so many ``periods``."""
    from scipy.special import stdtr

    new, old, new_rows, old_rows = rates
    within = 1 / old_rows + 1 / new_rows
    between = sum(map(spread.of_mean, periods)) * old * (1 - old)
    # The spread may be of the rates themselves, or come of rows in clusters. Their tails differ.
    of_rates = _deviance(rates._replace(tuning_rows=1 / (1 / old_rows + between)))
    deviance = np.minimum(of_rates, _deviance(rates) * within / (within + between))
    # Satterthwaite's degrees of freedom: only the part between periods is estimated.
    estimated = between / (between + within)
    freedom = np.minimum(spread.freedom / np.maximum(estimated**2, EPSILON), 1 / EPSILON)
    pvalues = 2 * stdtr(freedom, -np.sqrt(np.maximum(deviance, 0)))
    move = np.abs(logit(np.clip(new, EPSILON, 1 - EPSILON)) - logit(old))
    matters = move > np.maximum(LEAST_MOVES, LEAST_SPREADS * np.sqrt(spread.variance))
    return float(np.min(pvalues / SIGNAL_SHARES, where=matters, initial=1.0))


def _deviance(rates: Rates) -> Floats:
    """Two rates, by the likelihood ratio, whose far tails hold for small counts too."""
    from scipy.special import rel_entr

    new, old, new_rows, old_rows = rates
    pooled = (old * old_rows + new * new_rows) / (old_rows + new_rows)
    # Yates's correction: half a row towards no difference.
    excess = np.sign(new - old) * np.maximum(np.abs(new - pooled) * new_rows - 0.5, 0)
    deviance = np.zeros(len(new))
    for rows, change in ((old_rows, -excess), (new_rows, excess)):
        rate = np.clip(pooled + change / rows, 0, 1)
        deviance += 2 * rows * (rel_entr(rate, pooled) + rel_entr(1 - rate, 1 - pooled))
    return deviance


def widest_gap(strata: Sequence[Stratum]) -> float:
    """Between the two distributions of the scores."""
    gaps = [np.abs(np.cumsum(s.rows - s.rows.sum() * s.reference.shares)).max() for s in strata]
    return float(np.sum(gaps) / sum(each.rows.sum() for each in strata))


def is_mixture(strata: Sequence[Stratum]) -> bool:
    """Whether some other share of positives, with each class's scores as they were, fits."""
    from scipy.special import chdtrc

    if not all(each.reference.has_labels for each in strata):
        return False
    fits = [_best_fit(each) for each in strata if each.comparable]
    deviance, freedom = np.sum([(0, 0), *fits], axis=0)
    if freedom <= 0:
        return True
    worst = min(chdtrc(own, misfit) for misfit, own in fits if own > 0) * len(fits)
    return bool(min(chdtrc(freedom, deviance), worst) > MISFIT_LEVEL / min(len(fits), 2))


def _best_fit(stratum: Stratum) -> tuple[float, int]:
    """The least deviance over all shares of positives, and its degrees of freedom."""
    from scipy.special import xlogy

    reference = stratum.reference
    rows = stratum.effective.sum()
    starts = _wide_enough(np.minimum(reference.sizes, rows * reference.shares))
    if len(starts) < 3:
        return 0.0, 0
    was = reference.prevalence
    now = expit(logit(was) + np.sinh(np.linspace(-2.8, 2.8, 561)))[:, None]
    positive = now / was
    negative = (1 - now) / (1 - was)
    chance = reference.chance
    mixed = reference.shares * (positive * chance + negative * (1 - chance))
    of_labels = (
        (positive - negative) ** 2 * chance * (1 - chance) / np.maximum(reference.labelled, 1)
    )
    variance = mixed**2 / reference.sizes + reference.shares**2 * of_labels
    mixed, variance = (np.add.reduceat(each, starts, axis=1) for each in (mixed, variance))
    seen = np.add.reduceat(stratum.effective, starts)
    # Each bin of the mixture is as sure as a count from this many rows.
    known = mixed / variance
    pooled = (mixed * known + seen) / (known + rows)
    terms = xlogy(mixed * known, mixed / pooled) + xlogy(seen, seen / rows / pooled)
    return float(2 * terms.sum(axis=1).min()), len(starts) - 2


def _wide_enough(rows: Floats) -> list[int]:
    """Where to start bins so that each has rows enough."""
    starts = [0]
    held = 0.0
    for position, own in enumerate(rows.tolist(), start=1):
        held += own
        if held >= MIN_IN_A_BIN:
            starts.append(position)
            held = 0.0
    return starts[:-1] or [0]


# A few periods show little of their spread, so it starts at a tenth, as if from three of them.
PRIOR_SPREAD = Spread(0.1**2, 3)
# More runs than this in a month are no incidents, but the way that the scores behave.
RUNS_IN_A_MONTH = 3
# Runs that reach the last period get one part in this many of the level, besides.
LASTING_TRIES = 8
# A period is far out if its odds differ by this factor, and by so many median deviations.
FAR_ODDS = 3
FAR_DEVIATIONS = 8
# So many rows with one score are no chance.
MIN_STUCK = 50
# The grid of runs steps by one part in so many of their length.
GRID_STEPS = 16
MAX_CORRELATION = 0.8
# Some groups account for a move if the others' p-value is above this.
UNREMARKABLE = 0.05


@dataclass(frozen=True)
class Move:
    """Cells whose scores moved. ``usual`` are those that they differ from, if not the tuning rows.

    ``groups`` is empty unless the move is confined to some.
    """

    cells: frozenset[Cell]
    usual: frozenset[Cell] = frozenset()
    groups: tuple[Label | None, ...] = ()


@dataclass(frozen=True)
class Search:
    """``places`` are the periods' positions in time. ``level`` is for each of the searches."""

    counter: Counter
    places: dict[Label | None, int]
    level: float

    def moves(self) -> list[Move]:
        cells = set(self.counter.cells)
        by_group: dict[Label | None, set[Cell]] = defaultdict(set)
        for cell in cells:
            by_group[cell.group].add(cell)
        # A group is searched twice, as all rows are, and the groups share one level.
        level = self.level / len(by_group) / 2
        groups = by_group if len(by_group) > 1 else {}
        local = [run for name, own in groups.items() for run in self._runs(own, level, (name,))]
        # Against the tuning rows the evidence is ample, so runs get most of the two levels.
        runs = self._located(list(self._runs(cells, 1.5 * self.level)), local)
        rest = cells.difference(*(run.cells for run in runs))
        parts = (Move(frozenset(own & rest), groups=(name,)) for name, own in groups.items())
        candidates = [part for part in parts if part.cells]
        local = [part for part in candidates if self._pvalue(part) < level]
        everywhere = Move(frozenset(rest))
        if self._pvalue(everywhere) >= self.level / (1 if None in self.places else 2):
            return runs + local
        # A group with no summary of its own raises no alarm, but may be where the move is.
        furthest = max(candidates, key=self._excess, default=None)
        if furthest and not local and self._is_confined(everywhere, [furthest]):
            local = [furthest]
        return runs + self._located([everywhere], local)

    def _located(self, general: Sequence[Move], local: Sequence[Move]) -> list[Move]:
        """Each move once: as that of some groups if they account for it, and else of all."""
        for move in general:
            within = [own for own in local if own.cells & move.cells]
            if not (within and self._is_confined(move, within)):
                local = [move, *(own for own in local if own not in within)]
        return list(local)

    def _is_confined(self, move: Move, within: Sequence[Move]) -> bool:
        names = {name for own in within for name in own.groups}
        cells, usual = (
            frozenset(cell for cell in own if cell.group not in names)
            for own in (move.cells, move.usual)
        )
        if not cells or (move.usual and not usual):
            return False
        others = Move(cells, usual)
        # Few rows are unremarkable whatever they do, so they must also have moved much less.
        is_smaller = self._size(others) < min(map(self._size, within)) / 2
        return is_smaller and self._pvalue(others) > UNREMARKABLE

    def _rates(self, cells: Iterable[Cell]) -> Rates:
        return Rates.of(self.counter.strata(cells))

    def _size(self, move: Move) -> float:
        """How far the log-odds of the first signal moved."""
        usual = _log_odds_ratio(self._rates(move.usual)) if move.usual else 0
        return float(abs(_log_odds_ratio(self._rates(move.cells)) - usual)[0])

    def _excess(self, move: Move) -> float:
        rates = self._rates(move.cells)
        return float((abs(rates.seen - rates.expected) * rates.rows)[0])

    def _by_period(self, cells: Iterable[Cell]) -> tuple[list[list[Cell]], Rates]:
        found = defaultdict(list)
        for cell in sorted(cells, key=lambda cell: (self.places[cell.period], str(cell.group))):
            found[cell.period].append(cell)
        periods = list(found.values())
        return periods, Rates(*np.stack([self._rates(own) for own in periods], axis=1))

    def _pvalue(self, move: Move) -> float:
        if move.usual:
            return _pvalue_of_run(self._by_period(move.cells)[1], self._by_period(move.usual)[1])
        strata = self.counter.strata(move.cells, is_one_group=bool(move.groups))
        if not (strata := tuple(each for each in strata if each.comparable)):
            return 1.0
        rates = Rates.of(strata)
        if None in self.places:
            return pvalue_of_move(rates, Spread())
        periods, series = self._by_period(move.cells)
        # The tuning rows are taken to span as many periods as their number would fill.
        of_tuning = rates.tuning_rows / series.rows.mean(axis=0)
        return pvalue_of_move(rates, _spread(series), len(periods), of_tuning)

    def _runs(
        self, cells: Collection[Cell], level: float, groups: tuple[Label | None, ...] = ()
    ) -> Iterator[Move]:
        """One incident can mask another, so a few are set aside before any is tested (Rosner)."""
        periods, series = self._by_period(cells)
        places = np.array([self.places[own[0].period] for own in periods])
        is_stuck = np.array(list(map(self._is_stuck, periods)))
        is_usual = ~(is_stuck | _are_far_out(series))
        is_usual |= not is_usual.any()
        # However many these are, they must not pass for the ordinary spread.
        suspects = [(1, run) for run in np.flatnonzero(~is_usual)[:, None]]
        n_unremarkable = 0
        for rank in range(1, RUNS_IN_A_MONTH + len(periods) // 30 + 1):
            # After a few runs that chance explains, no incident is left to mask another.
            if is_usual.sum() < 2 or n_unremarkable == RUNS_IN_A_MONTH:
                break
            oddest, is_remarkable = _oddest_run(_take(series, is_usual))
            n_unremarkable = 0 if is_remarkable else n_unremarkable + 1
            run = np.flatnonzero(is_usual)[oddest]
            suspects.append((rank, run))
            is_usual[run] = False
        runs = []
        for rank, run in reversed(suspects):
            pvalue = _pvalue_of_run(_take(series, run), _take(series, is_usual))
            tries = rank**2 * _tries(len(run), len(periods))
            if run[-1] == len(periods) - 1:
                # A shift that lasts can have begun in only so many places.
                tries = np.minimum(tries, rank**2 * LASTING_TRIES * len(periods))
            is_clear = pvalue * tries < level
            if is_clear and (
                is_stuck[run].all() or not self._recurs(series, places, run, is_usual)
            ):
                runs.append(run)
            else:
                is_usual[run] = True
        usual = frozenset(cell for place in np.flatnonzero(is_usual) for cell in periods[place])
        for span in _joined(runs, _log_odds_ratio(series)[:, 0]):
            yield Move(frozenset(cell for place in span for cell in periods[place]), usual, groups)

    def _is_stuck(self, cells: Sequence[Cell]) -> bool:
        rows = sum(self.counter.cells[cell][ROWS].sum() for cell in cells)
        return bool(rows >= MIN_STUCK and self.counter.only_score(cells) is not None)

    def _recurs(self, series: Rates, places: Indices, run: Indices, is_usual: Bools) -> bool:
        """Whether the same days of other weeks, or hours of other days, are much like these."""
        cycle = self.counter.calendar.cycle
        are_peers = np.isin(places % cycle, places[run] % cycle)
        are_peers[run] = False
        if len(run) >= cycle or not are_peers.any():
            return False
        own, usual = (_log_odds_ratio(_pooled(_take(series, each))) for each in (run, is_usual))
        peers = np.median(_log_odds_ratio(series)[are_peers], axis=0)
        signal = (np.abs(own - usual) * np.sqrt(_weights(series)[run].sum(axis=0))).argmax()
        return bool(abs(own - peers)[signal] < abs(own - usual)[signal] / 2)


def _are_far_out(series: Rates) -> Bools:
    """The periods that are far from the median one, and further than it from the tuning rows."""
    deviations = _log_odds_ratio(series)[:, 0]
    median = np.median(deviations)
    distances = np.abs(deviations - median)
    typical = np.maximum(np.median(distances), 1 / np.sqrt(_weights(series)[:, 0]))
    is_far = distances > np.maximum(np.log(FAR_ODDS), FAR_DEVIATIONS * typical)
    return np.asarray(is_far & (np.abs(deviations) > abs(median)))


def _take(series: Rates, periods: Bools | Indices) -> Rates:
    return Rates(*(each[periods] for each in series))


def _pooled(series: Rates) -> Rates:
    seen, expected = (np.average(each, axis=0, weights=series.rows) for each in series[:2])
    return Rates(seen, expected, series.rows.sum(axis=0), series.tuning_rows.max(axis=0))


def _log_odds_ratio(rates: Rates) -> Floats:
    """Of seen to expected, each with half a row more on either side."""
    seen, expected = (
        np.log((rate * rates.rows + 0.5) / ((1 - rate) * rates.rows + 0.5)) for rate in rates[:2]
    )
    return np.asarray(seen - expected)


def _centred(series: Rates, usual: Rates) -> Floats:
    """What each period would have, were it like the usual ones."""
    whole = _pooled(usual)
    seen = (whole.seen * whole.rows + 0.5) / (whole.rows + 1)
    factor = seen / (1 - seen) * (1 - whole.expected) / whole.expected
    return with_odds_times(series.expected, factor)


def _weights(series: Rates) -> Floats:
    """The precision of each period's log-odds, from its own rows alone."""
    centre = _centred(series, series)
    return np.asarray(series.rows * centre * (1 - centre))


def _deviations(series: Rates) -> Floats:
    """In log-odds, to the first order, which stays unbiased where counts are small."""
    centre = _centred(series, series)
    return np.asarray((series.seen - centre) / (centre * (1 - centre)))


def _spread(series: Rates) -> Spread:
    """DerSimonian and Laird's estimate, shrunk towards the prior."""
    weights = _weights(series)
    freedom = len(weights) - 1
    total = weights.sum(axis=0)
    residuals = np.sqrt(weights) * _deviations(series)
    squares = (residuals**2).sum(axis=0)
    excess = squares - freedom
    variance = np.maximum(excess, 0) / np.maximum(total - (weights**2).sum(axis=0) / total, 1e-12)
    both = freedom + PRIOR_SPREAD.freedom
    variance = (freedom * variance + PRIOR_SPREAD.freedom * PRIOR_SPREAD.variance) / both
    # Sampling error is uncorrelated, so all of the covariance belongs to the excess. Taking out
    # the mean biases a correlation by about one over the periods.
    covariance = (residuals[1:] * residuals[:-1]).sum(axis=0) + squares / len(weights)
    correlation = np.clip(covariance / np.maximum(excess, 1), 0, MAX_CORRELATION)
    return Spread(variance, both, correlation)


def _pvalue_of_run(run: Rates, usual: Rates) -> float:
    own = _pooled(run)
    against = Rates(own.seen, _centred(own, usual), own.rows, usual.rows.sum(axis=0))
    return pvalue_of_move(against, _spread(usual), len(run.rows), len(usual.rows))


def _tries(length: int | Indices, periods: int) -> Floats:
    """Runs of one period get half of the level, those of two a sixth, and so on."""
    return np.asarray(length * (length + 1) * (periods - length + 1))


def _oddest_run(series: Rates) -> tuple[slice, bool]:
    """The consecutive periods that differ most from the others, by a cumulative sum; and whether
    they differ by more than the number of runs that were tried would explain.

    Long runs that nearly coincide score nearly alike. So they are tried on a grid, and then every
    run near the best of those.
    """
    count = len(series.rows)
    weights = 1 / (1 / _weights(series) + _spread(series).variance)
    deviations = _log_odds_ratio(series)
    running = np.pad(np.cumsum([weights, weights * deviations], axis=1), [(0, 0), (1, 0), (0, 0)])

    def best_of(start: Indices, stop: Indices) -> tuple[int, int, float]:
        is_run = (start >= 0) & (start < stop) & (stop <= count) & (stop - start < count)
        start, stop = start[is_run], stop[is_run]
        inside = running[:, stop] - running[:, start]
        outside = running[:, -1:] - inside
        mean, others = inside[1] / inside[0], outside[1] / outside[0]
        statistic = (mean - others) ** 2 / (1 / inside[0] + 1 / outside[0])
        # Of two halves, the one that moved is that which is further from the tuning rows.
        is_half = ((start == 0) | (stop == count))[:, None]
        statistic[is_half & (np.abs(mean) < np.abs(others))] = -np.inf
        penalised = (statistic + 2 * np.log(SIGNAL_SHARES)).max(axis=1)
        penalised -= 2 * np.log(_tries(stop - start, count))
        best = penalised.argmax()
        return int(start[best]), int(stop[best]), float(penalised[best])

    runs, length = [], 1
    while length < count:
        step = 1 + length // GRID_STEPS
        starts = np.append(np.arange(0, count - length, step), count - length)
        runs.append([starts, starts + length])
        length += step
    start, stop, _ = best_of(*np.concatenate(runs, axis=1))
    reach = 1 + (stop - start) // GRID_STEPS
    near = np.arange(-reach, reach + 1)
    start, stop, evidence = best_of(*map(np.ravel, np.meshgrid(start + near, stop + near)))
    return slice(start, stop), evidence > 0


def _joined(runs: Iterable[Indices], deviations: Floats) -> list[list[int]]:
    """Runs that meet or nest, and lie about as far out, are one."""
    joined: list[list[int]] = []
    for run in sorted(runs, key=min):
        last = joined[-1] if joined else []
        if last and run[0] <= last[-1] + 1:
            before, own = deviations[last].mean(), deviations[run].mean()
            if abs(before - own) < max(abs(before), abs(own)) / 2:
                last[:] = sorted([*last, *run.tolist()])
                continue
        joined.append(run.tolist())
    return joined
