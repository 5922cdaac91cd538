"""A threshold for each label, for the sum of a macro and a micro average."""

from dataclasses import dataclass, replace

import numpy as np

from cutline.measures import Counts, Goal
from cutline.measures.averages import over_labels
from cutline.progress import track
from cutline.rules.applying import off_threshold
from cutline.search.by_key import KeySearch
from cutline.search.ladders import Ladder, Ladders, spread_cuts, thresholds_at, useful_cuts
from cutline.search.placing import just_beyond
from cutline.search.shared import best_over_labels
from cutline.search.together import Found, Thresholds, Together


@dataclass(frozen=True)
class MacroAndMicro(Together):
    """``search`` has the constraints on each label, and ``goal`` those on all decisions."""

    search: KeySearch
    goal: Goal

    @property
    def _labels(self) -> range:
        return range(len(self.search.sources))

    @property
    def _off(self) -> float:
        return off_threshold(self.goal.direction)

    def merit(self, thresholds: Thresholds) -> float:
        cells = (self.search.sources.counts_at(*each).cells for each in enumerate(thresholds))
        counts = Counts(*np.array(list(cells)).T)
        value = over_labels(self.goal.measure, counts, self.goal.zero_division)
        counts_for_something = self.goal.feasible(counts.map(np.sum)) and not np.isnan(value)
        return float(self.goal.measure.sign * value) if counts_for_something else -np.inf

    def shared(self) -> Thresholds:
        shared = best_over_labels(self.search, self.goal)
        thresholds = [self._off] * len(self._labels)
        for label in self.search.keys:
            if self.search.goal.feasible(self.search.sources.counts_at(label, shared)):
                thresholds[label] = shared
        return thresholds

    def smoothed(self) -> Thresholds:
        thresholds = self._best_of(self.search, None).thresholds
        if self.goal.constraints or self.search.goal.constraints:
            return thresholds
        # A rare label may have no row here that is worth a flag, and a surer one next week.
        for label in self.search.keys:
            if thresholds[label] == self._off:
                thresholds[label] = just_beyond(
                    self.search.sources.by_score(label), self.search.scale
                )
        return thresholds

    def exact(self, shared: Thresholds | None) -> Found:
        search = replace(self.search, goal=replace(self.search.goal, method="exact"))
        return self._best_of(search, shared)

    def _best_of(self, search: KeySearch, shared: Thresholds | None) -> Found:
        live = set(search.keys)
        ladders = [
            self._ladder(search, label, is_live=label in live)
            for label in track(self._labels, "Tuning each")
        ]
        scales = [search.scale] * len(ladders)
        own_best = np.array([search.goal.merit(ladder.aimed).argmax() for ladder in ladders])
        starts = [thresholds_at(ladders, own_best, scales), [self._off] * len(ladders), shared]
        return self._climbed(Ladders(ladders, self.goal), ladders, scales, starts)

    def _ladder(self, search: KeySearch, label: int, *, is_live: bool) -> Ladder:
        tally = search.sources.by_score(label)
        if not is_live:
            return Ladder.of(tally, np.zeros(1, dtype=np.intp))
        curve = search.expect(tally)
        both = replace(self.goal, constraints=(*self.goal.constraints, *search.goal.constraints))
        cuts = spread_cuts(tally) if curve else useful_cuts(tally, both)
        is_allowed = search.goal.feasible(tally.counts.at(cuts))
        # A label that cannot meet its constraints is switched off.
        cuts = cuts[is_allowed] if is_allowed.any() else cuts[:1]
        return Ladder.of(tally, cuts, curve.counts if curve else None)
