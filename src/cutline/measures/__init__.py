"""Functions of the four confusion counts. Nothing here knows of data."""

from cutline.measures.catalogue import CATALOGUE
from cutline.measures.counts import Counts
from cutline.measures.goal import Direction, Goal
from cutline.measures.lookup import find_measure
from cutline.measures.measure import Measure, ZeroDivision

__all__ = ["CATALOGUE", "Counts", "Direction", "Goal", "Measure", "ZeroDivision", "find_measure"]
