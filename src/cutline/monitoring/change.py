"""Whether new scores differ from the tuning rows', and when and where they moved.

Every test against the tuning rows allows for their sampling error, which no number of new rows can
remove.

Periods differ even when all is well. So a run of consecutive periods is tested against the ordinary
spread between the others, as in a random-effects meta-analysis. Periods that are in no such run are
tested against the tuning rows.

The tests are on the means of signals, which are the rows of `Reference.signals`.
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

# Weights of Bonferroni's correction over the signals: the chance of a positive, the flag, and the
# quantiles. The first gets most, since it is the best test for a change of prevalence.
SIGNAL_SHARES = np.array([0.7, 0.15, *[0.15 / len(QUANTILES)] * len(QUANTILES)])
# With enough rows, any change is significant. So the log-odds must also move by `LEAST_MOVE`, about
# 5% in the odds, and by `LEAST_SPREADS` standard deviations between periods. Raising either trades
# the detection of small shifts for fewer alarms that call for no action.
LEAST_MOVE = 0.05
LEAST_SPREADS = 2.5
# A quantile changes no decision, so its odds must move further: by a factor of about 1.5.
LEAST_MOVES = np.array([LEAST_MOVE, LEAST_MOVE, *[0.4] * len(QUANTILES)])
# The p-value under which a change of prevalence is rejected as the cause. A higher level would more
# often call a true change of prevalence a change of scores.
MISFIT_LEVEL = 0.01
# The usual least expected count for a chi-squared test.
MIN_IN_A_BIN = 5


class Rates(NamedTuple):
    """The mean of each signal (the last axis): ``seen`` in new rows, and ``expected`` from tuning.

    ``rows`` and ``tuning_rows`` are their effective sample sizes: the n for which p (1 - p) / n is
    the variance of the mean.
    """

    seen: Floats
    expected: Floats
    rows: Floats
    tuning_rows: Floats

    @classmethod
    def of(cls, strata: Sequence[Stratum]) -> "Rates":
        rows, seen, expected, variance, error, slack = np.sum(list(map(_sums, strata)), axis=0)
        if len(strata) > 1:
            # A threshold lies somewhere between two tuning rows, so a stratum's expected rate may
            # be off by half a row. That bias adds up over strata, so it is discounted.
            seen -= np.clip(seen - expected, -slack, slack)
        rate = np.clip(expected / rows, EPSILON, 1 - EPSILON)
        binomial = rows**2 * rate * (1 - rate)
        # A signal that was constant in tuning is treated as a plain binomial rate.
        varies = variance > 100 * EPSILON * rows
        plain = np.sum([(s.effective.sum(), s.reference.effective_rows) for s in strata], axis=0)
        sure = np.where(varies, binomial / np.maximum([variance, error], 1e-300), plain[:, None])
        return cls(np.clip(seen / rows, 0, 1), rate, *sure)


def _sums(stratum: Stratum) -> Floats:
    """The terms of `Rates.of` that add up over strata, of shape (6, signals).

    They are the number of new rows; the signal's sum over them; its expected sum; the variance of
    the sum; the variance of the expected sum, due to the tuning rows; and the most that half a
    tuning row can change the expected sum.
    """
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
    """How each signal's log-odds vary between periods.

    It has the variance, its degrees of freedom, and the lag-one autocorrelation.
    """

    variance: Floats | float = 0.0
    freedom: float = np.inf
    correlation: Floats | float = 0.0

    def of_mean(self, periods: Floats | float) -> Floats:
        """The variance of a mean of consecutive periods under AR(1), at most that of one period."""
        inflation = (1 + self.correlation) / (1 - self.correlation)
        return np.asarray(self.variance * np.minimum(inflation / periods, 1))


def pvalue_of_move(rates: Rates, spread: Spread, *periods: Floats | float) -> float:
    """The least Bonferroni-adjusted p-value among the signals that moved enough to matter.

    ``periods`` has the number of periods behind each of the two means. The root of the deviance,
    allowing for the spread between periods, is referred to Student's t.
    """
    from scipy.special import stdtr

    new, old, new_rows, old_rows = rates
    within = 1 / old_rows + 1 / new_rows
    between = sum(map(spread.of_mean, periods)) * old * (1 - old)
    # The extra variance may come from rates that truly vary, which makes the expected rate less
    # certain. Or it may come from clustered rows, which scales the deviance as in quasi-likelihood.
    # The two differ in the tails, so the more cautious is used.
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
    """The likelihood-ratio (G) statistic for two binomial rates.

    Its far tail is more accurate for small counts than that of Pearson's statistic.
    """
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
    """The Kolmogorov-Smirnov distance between new and tuning scores, at the bins' edges.

    Several strata are averaged, weighted by their rows.
    """
    gaps = [np.abs(np.cumsum(s.rows - s.rows.sum() * s.reference.shares)).max() for s in strata]
    return float(np.sum(gaps) / sum(stratum.rows.sum() for stratum in strata))


def is_mixture(strata: Sequence[Stratum]) -> bool:
    """Whether label shift fits: another prevalence, with each class's scores as in tuning.

    The deviance is tested both in total and in the worst stratum, and the two tests share the
    level.
    """
    from scipy.special import chdtrc

    if not all(stratum.reference.has_labels for stratum in strata):
        return False
    fits = [_best_fit(stratum) for stratum in strata if stratum.comparable]
    deviance, freedom = np.sum([(0, 0), *fits], axis=0)
    if freedom <= 0:
        return True
    worst = min(chdtrc(dof, misfit) for misfit, dof in fits if dof > 0) * len(fits)
    return bool(min(chdtrc(freedom, deviance), worst) > MISFIT_LEVEL / min(len(fits), 2))


def _best_fit(stratum: Stratum) -> tuple[float, int]:
    """The least deviance over a grid of prevalences, and its degrees of freedom.

    The mixture is estimated from the tuning rows, so this compares two samples. One degree of
    freedom goes to the total, and one to the prevalence.
    """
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
    mixed, variance = (np.add.reduceat(by_bin, starts, axis=1) for by_bin in (mixed, variance))
    seen = np.add.reduceat(stratum.effective, starts)
    # The effective number of tuning rows behind each bin's share of the mixture.
    known = mixed / variance
    pooled = (mixed * known + seen) / (known + rows)
    terms = xlogy(mixed * known, mixed / pooled) + xlogy(seen, seen / rows / pooled)
    return float(2 * terms.sum(axis=1).min()), len(starts) - 2


def _wide_enough(rows: Floats) -> list[int]:
    """Where merged bins start, so that each has `MIN_IN_A_BIN` rows. A remainder joins the last."""
    starts = [0]
    held = 0.0
    for position, in_bin in enumerate(rows.tolist(), start=1):
        held += in_bin
        if held >= MIN_IN_A_BIN:
            starts.append(position)
            held = 0.0
    return starts[:-1] or [0]


# A few periods say little about their spread, so it is shrunk towards a standard deviation of 0.1
# in log-odds, with 3 degrees of freedom. A wider prior would hide real shifts in short series, and
# a narrower one would raise alarms on ordinary variation.
PRIOR_SPREAD = Spread(0.1**2, 3)
# The search sets aside at most this many runs, plus one for every 30 periods. More than that are
# taken to be how the scores ordinarily behave.
RUNS_IN_A_MONTH = 3
# Runs that reach the last period share a further 1 / LASTING_TRIES of the level. `_tries` alone
# would leave a long, lasting shift very little of it.
LASTING_TRIES = 8
# A period is an outlier if its odds differ from the median period's by this factor, and by this
# many median absolute deviations. Outliers are left out of the estimate of the spread, so lower
# limits would make the ordinary spread look too small.
FAR_ODDS = 3
FAR_DEVIATIONS = 8
# A period counts as stuck if it has at least this many rows, all with one score. A few rows may tie
# by chance.
MIN_STUCK = 50
# Runs are first tried on a grid whose step is about their length over this. A finer grid is slower.
GRID_STEPS = 16
# An autocorrelation from few periods is noisy. This cap keeps the factor (1 + r) / (1 - r) on the
# variance of a mean to 9 at most.
MAX_CORRELATION = 0.8
# Some groups account for a move only if the other groups' p-value is above this conventional level.
UNREMARKABLE = 0.05


@dataclass(frozen=True)
class Move:
    """Cells whose scores moved.

    ``usual`` are the cells that they were compared with, and is empty for the tuning rows.
    ``groups`` is empty unless the move is confined to some.
    """

    cells: frozenset[Cell]
    usual: frozenset[Cell] = frozenset()
    groups: tuple[Label | None, ...] = ()


@dataclass(frozen=True)
class Search:
    """The search for moves, over time and by group.

    ``places`` are the periods' positions in time. ``level`` is the chance of a false alarm allowed
    to each of three searches: against the tuning rows, over time, and by group.
    """

    counter: Counter
    places: dict[Label | None, int]
    level: float

    def moves(self) -> list[Move]:
        cells = set(self.counter.cells)
        by_group: dict[Label | None, set[Cell]] = defaultdict(set)
        for cell in cells:
            by_group[cell.group].add(cell)
        # The groups share one level, and each is tested twice: for runs, and against tuning.
        level = self.level / len(by_group) / 2
        groups = by_group if len(by_group) > 1 else {}
        local = [
            run for name, members in groups.items() for run in self._runs(members, level, (name,))
        ]
        # The search for runs and the test against the tuning rows share two levels. The latter
        # pools many rows and has power to spare, so runs get three quarters.
        runs = self._located(list(self._runs(cells, 1.5 * self.level)), local)
        rest = cells.difference(*(run.cells for run in runs))
        parts = (
            Move(frozenset(members & rest), groups=(name,)) for name, members in groups.items()
        )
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
        """Report each move once: for the groups that account for it, or else for all rows."""
        for move in general:
            within = [part for part in local if part.cells & move.cells]
            if not (within and self._is_confined(move, within)):
                local = [move, *(part for part in local if part not in within)]
        return list(local)

    def _is_confined(self, move: Move, within: Sequence[Move]) -> bool:
        """Whether the groups of ``within`` account for the move, as the others barely moved."""
        names = {name for part in within for name in part.groups}
        cells, usual = (
            frozenset(cell for cell in side if cell.group not in names)
            for side in (move.cells, move.usual)
        )
        if not cells or (move.usual and not usual):
            return False
        others = Move(cells, usual)
        # A test on few rows is seldom significant, so the others' move must also be small.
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
        cells_by_period = defaultdict(list)
        for cell in sorted(cells, key=lambda cell: (self.places[cell.period], str(cell.group))):
            cells_by_period[cell.period].append(cell)
        periods = list(cells_by_period.values())
        return periods, Rates(*np.stack([self._rates(members) for members in periods], axis=1))

    def _pvalue(self, move: Move) -> float:
        if move.usual:
            return _pvalue_of_run(self._by_period(move.cells)[1], self._by_period(move.usual)[1])
        strata = self.counter.strata(move.cells, is_one_group=bool(move.groups))
        if not (strata := tuple(stratum for stratum in strata if stratum.comparable)):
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
        """The runs of periods that differ significantly from the usual ones.

        One incident can mask another by inflating the spread. So, as in the generalised ESD test
        (Rosner, 1983), suspects are first set aside in turn, and then tested from the last to the
        first. A suspect that is not significant, or that recurs with the calendar, rejoins the
        usual periods.
        """
        periods, series = self._by_period(cells)
        places = np.array([self.places[members[0].period] for members in periods])
        is_stuck = np.array(list(map(self._is_stuck, periods)))
        is_usual = ~(is_stuck | _are_far_out(series))
        is_usual |= not is_usual.any()
        # Stuck and outlying periods are all set aside, however many, lest they inflate the spread.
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
                # A run that reaches the last period has only one free end, so there are fewer.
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
        in_run, usual = (
            _log_odds_ratio(_pooled(_take(series, chosen))) for chosen in (run, is_usual)
        )
        peers = np.median(_log_odds_ratio(series)[are_peers], axis=0)
        signal = (np.abs(in_run - usual) * np.sqrt(_weights(series)[run].sum(axis=0))).argmax()
        return bool(abs(in_run - peers)[signal] < abs(in_run - usual)[signal] / 2)


def _are_far_out(series: Rates) -> Bools:
    """The outliers: periods far from the median period, and further from tuning than it is."""
    deviations = _log_odds_ratio(series)[:, 0]
    median = np.median(deviations)
    distances = np.abs(deviations - median)
    typical = np.maximum(np.median(distances), 1 / np.sqrt(_weights(series)[:, 0]))
    is_far = distances > np.maximum(np.log(FAR_ODDS), FAR_DEVIATIONS * typical)
    return np.asarray(is_far & (np.abs(deviations) > abs(median)))


def _take(series: Rates, periods: Bools | Indices) -> Rates:
    return Rates(*(values[periods] for values in series))


def _pooled(series: Rates) -> Rates:
    seen, expected = (np.average(rates, axis=0, weights=series.rows) for rates in series[:2])
    return Rates(seen, expected, series.rows.sum(axis=0), series.tuning_rows.max(axis=0))


def _log_odds_ratio(rates: Rates) -> Floats:
    """The log odds ratio of seen to expected, with half a row added to each count."""
    seen, expected = (
        np.log((rate * rates.rows + 0.5) / ((1 - rate) * rates.rows + 0.5)) for rate in rates[:2]
    )
    return np.asarray(seen - expected)


def _centred(series: Rates, usual: Rates) -> Floats:
    """Each period's expected rates, moved by the usual periods' odds ratio to tuning."""
    whole = _pooled(usual)
    seen = (whole.seen * whole.rows + 0.5) / (whole.rows + 1)
    factor = seen / (1 - seen) * (1 - whole.expected) / whole.expected
    return with_odds_times(series.expected, factor)


def _weights(series: Rates) -> Floats:
    """The inverse sampling variance of each period's log-odds: n p (1 - p)."""
    centre = _centred(series, series)
    return np.asarray(series.rows * centre * (1 - centre))


def _deviations(series: Rates) -> Floats:
    """Each period's deviation in log-odds, linearised as (seen - p) / (p (1 - p)).

    Unlike the log of a small count, the linear form is unbiased.
    """
    centre = _centred(series, series)
    return np.asarray((series.seen - centre) / (centre * (1 - centre)))


def _spread(series: Rates) -> Spread:
    """The spread between periods, shrunk towards `PRIOR_SPREAD`.

    The variance is that of DerSimonian and Laird (1986),
    (Q - df) / (sum(w) - sum(w ** 2) / sum(w)), where Q is Cochran's statistic.
    """
    weights = _weights(series)
    freedom = len(weights) - 1
    total = weights.sum(axis=0)
    residuals = np.sqrt(weights) * _deviations(series)
    squares = (residuals**2).sum(axis=0)
    excess = squares - freedom
    variance = np.maximum(excess, 0) / np.maximum(total - (weights**2).sum(axis=0) / total, 1e-12)
    both = freedom + PRIOR_SPREAD.freedom
    variance = (freedom * variance + PRIOR_SPREAD.freedom * PRIOR_SPREAD.variance) / both
    # Sampling errors are independent, so the lag-one covariance is divided by the excess variance
    # alone. Centring biases an autocorrelation by about -1 / periods, which is added back.
    covariance = (residuals[1:] * residuals[:-1]).sum(axis=0) + squares / len(weights)
    correlation = np.clip(covariance / np.maximum(excess, 1), 0, MAX_CORRELATION)
    return Spread(variance, both, correlation)


def _pvalue_of_run(run: Rates, usual: Rates) -> float:
    pooled = _pooled(run)
    against = Rates(pooled.seen, _centred(pooled, usual), pooled.rows, usual.rows.sum(axis=0))
    return pvalue_of_move(against, _spread(usual), len(run.rows), len(usual.rows))


def _tries(length: int | Indices, periods: int) -> Floats:
    """The Bonferroni factor for a run of this length.

    Runs of length k share 1 / (k (k + 1)) of the level: a half, a sixth, and so on, which sums to
    at most 1. There are periods - k + 1 of them.
    """
    return np.asarray(length * (length + 1) * (periods - length + 1))


def _oddest_run(series: Rates) -> tuple[slice, bool]:
    """The run that differs most from the other periods, and whether it is remarkable.

    This is a scan statistic: the squared z of the run's mean against the others', minus twice the
    log of its Bonferroni factor. A run is remarkable if that is positive.

    Long runs that nearly coincide score nearly alike. So runs are tried on a grid first, and then
    every run near the best of those.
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
        # A run at either end ties with its complement. The one that moved is taken to be the one
        # further from the tuning rows.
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
    """Merge runs that touch or nest, if their deviations differ by under half the larger."""
    joined: list[list[int]] = []
    for run in sorted(runs, key=min):
        last = joined[-1] if joined else []
        if last and run[0] <= last[-1] + 1:
            before, current = deviations[last].mean(), deviations[run].mean()
            if abs(before - current) < max(abs(before), abs(current)) / 2:
                last[:] = sorted([*last, *run.tolist()])
                continue
        joined.append(run.tolist())
    return joined
