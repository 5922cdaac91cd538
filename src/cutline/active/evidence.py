"""What a plan's labels show of each cut of its pool."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cutline.active.guarantee import testing_runs
from cutline.active.log import LabelLog
from cutline.active.pool import Pool, Posterior
from cutline.arrays import Bools, Floats
from cutline.measures import Goal
from cutline.search.evidence import Evidence
from cutline.tally.tally import Tally

# A posterior from a few chosen labels is surer than its repeats bear out. In simulation, this share
# of a test's level keeps the promise on requirements.
SHARE_OF_RISK = 0.4


@dataclass(frozen=True)
class PoolEvidence(Evidence):
    """The labels bound all constraints at once, so there is no p-value for one alone."""

    log: LabelLog
    posterior: Posterior
    goal: Goal

    @cached_property
    def tally(self) -> Tally:
        """The pool, with its unlabelled rows filled in as the goal's method has them."""
        pool = self.posterior.pool
        chance = self.posterior.chance if self.goal.method == "smooth" else pool.nearest_labels
        return pool.tally(pool.filled_in(chance), descending=self.goal.descending)

    def feasible(self, goal: Goal) -> Bools:
        return goal.feasible(self.tally.counts)

    def risk(self, goal: Goal) -> Floats | None:
        """For each cut, the share of plausible pools in which it breaks a constraint.

        Of the curves' pools and those that go by the labels alone, the more doubtful count.
        It is scaled up to compare with a test's level.
        """
        if not goal.with_margin:
            return None
        cells, drawn = self._plausible_pools
        met = [goal.feasible(cells.counts(positives)).mean(axis=0) for positives in drawn[:2]]
        at_edges = (1 - np.minimum.reduce(met)) / SHARE_OF_RISK
        return np.asarray(np.interp(self.posterior.pool.flagged, cells.flagged, at_edges))

    @cached_property
    def _plausible_pools(self) -> tuple[Pool, list[Floats]]:
        return self.posterior.pools()

    def proven(self, goal: Goal) -> Bools:
        assert goal.guarantee is not None
        test = self.log.test(self.log.survey.pool, goal.guarantee)
        before = Posterior(self.log.before_checks, self.log.seed)
        return test.proven(goal, testing_runs(before, goal, test.checks) if test.checks else [])
