"""A linear structural SVM for a measure of the contingency table, trained by cutting planes.

Written from the description in Joachims, "A support vector method for multivariate performance
measures" (2005). It minimises |w|^2 / 2 + C * slack, where for every labelling of the rows

    w . (features(truth) - features(labelling)) >= 1 - measure(labelling) - slack

and features(y) is the mean of y_i x_i, with y_i = +1 or -1.
"""

from dataclasses import dataclass, field

import clarabel
import numpy as np
from scipy import sparse
from sklearn.model_selection import train_test_split

from experiments.table1 import of_decisions

CS = (1, 10, 100, 1e3, 1e4, 1e5, 1e6)
TOLERANCE = 1e-3
MAX_CUTS = 400
MAX_IDLE_ROUNDS = 20


def most_violated(scores, truth, measure):
    """The labelling with the most loss plus score, and its loss.

    With a true and b false positives, the best choice is the top a positives and the top b
    negatives, so only the tables (a, b) are searched. The measure must rise with TPR and TNR:
    then a block of tables is bounded by its corner, and blocks that cannot win are dropped.
    """
    members = [np.flatnonzero(side)[np.argsort(-scores[side])] for side in (truth, ~truth)]
    gains = [np.r_[0, np.cumsum(scores[rows])] * 2 / len(truth) for rows in members]
    sizes, peaks = np.array([[len(rows)] for rows in members]), [gain.argmax() for gain in gains]

    def loss(a, b):
        return 1 - measure(a / sizes[0], 1 - b / sizes[1], truth.mean())

    corners, width = (
        np.zeros((2, 1), dtype=int),
        4 ** int(np.ceil(np.log(sizes.max() + 1) / np.log(4))),
    )
    while width > 1:
        width //= 4
        corners = (corners[:, :, None] + width * np.indices((4, 4)).reshape(2, 1, 16)).reshape(
            2, -1
        )
        corners = corners[:, (corners <= sizes).all(axis=0)]
        ends = np.minimum(corners + width - 1, sizes)
        # Each running gain is concave, so a block's best is the point nearest the peak.
        a, b = (np.clip(peaks[i], corners[i], ends[i]) for i in (0, 1))
        gain = gains[0][a] + gains[1][b]
        bound = loss(corners[0], ends[1]) + gain
        corners = corners[:, bound >= (loss(a, b) + gain).max() - 1e-15]
    a, b = corners[:, 0]
    labelling = np.zeros(len(truth), dtype=bool)
    labelling[np.r_[members[0][:a], members[1][:b]]] = True
    return labelling, float(loss(a, b)[0])


@dataclass
class StructuralSVM:
    """Keeps its cutting planes, which hold for every C, so that later fits start warm."""

    X: np.ndarray
    truth: np.ndarray
    measure: object
    planes: list = field(default_factory=list)
    gap: float = np.inf

    def fit(self, C, tolerance=TOLERANCE):
        """Weights, the last being the bias. ``gap`` is then how far any constraint is violated."""
        for _ in range(MAX_CUTS):
            w, slack = self._solve(C)
            labelling, loss = most_violated(self.X @ w[:-1] + w[-1], self.truth, self.measure)
            change = 2 * (self.truth.astype(float) - labelling) / len(self.truth)
            normal = np.r_[change @ self.X, change.sum()]
            self.gap = loss - normal @ w - slack
            if self.gap <= tolerance:
                break
            self.planes.append([normal, loss, 0])
        return w

    def _solve(self, C):
        """The dual over the planes so far, with its multipliers scaled to sum to at most 1."""
        self.planes = [plane for plane in self.planes if plane[2] < MAX_IDLE_ROUNDS]
        if not self.planes:
            return np.zeros(self.X.shape[1] + 1), 0.0
        normals, losses = (np.array([plane[i] for plane in self.planes]) for i in (0, 1))
        size, settings = len(losses), clarabel.DefaultSettings()
        settings.verbose = False
        limits = sparse.csc_matrix(np.r_[-np.eye(size), np.ones((1, size))])
        gram, cone = (
            sparse.csc_matrix(np.triu(C * normals @ normals.T)),
            clarabel.NonnegativeConeT(size + 1),
        )
        solver = clarabel.DefaultSolver(
            gram, -losses, limits, np.r_[np.zeros(size), 1], [cone], settings
        )
        shares = np.array(solver.solve().x)
        for plane, share in zip(self.planes, shares, strict=True):
            plane[2] = 0 if share > 1e-6 else plane[2] + 1
        w = C * shares @ normals
        return w, max(0.0, (losses - normals @ w).max())


def fit_svmperf(X, truth, measure):
    """Choose C on a third of the rows, then fit on all. Returns weights, bias, and convergence."""
    X_fit, X_held, fit, held = train_test_split(
        X, truth, test_size=1 / 3, stratify=truth, random_state=0
    )
    svm = StructuralSVM(X_fit, fit, measure)
    values = []
    for C in CS:
        w = svm.fit(C)
        values.append(of_decisions(measure, held, X_held @ w[:-1] + w[-1] > 0))
        # The value dips and recovers as C grows, so only a failure to converge ends the walk.
        if svm.gap > TOLERANCE:
            break
    final = StructuralSVM(X, truth, measure)
    w = final.fit(CS[int(np.argmax(values))])
    return w[:-1], w[-1], final.gap <= TOLERANCE
