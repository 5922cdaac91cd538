"""What the estimator and the command line add to work they cannot avoid.

python -m benchmarks.overheads
"""

import subprocess
import sys
from pathlib import Path

from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

import cutline
from benchmarks.timing import print_table, seconds


class TimedLogistic(LogisticRegression):
    """Adds the time of each fit and prediction to a total that all its clones share."""

    spent = 0.0

    def fit(self, X, y):
        TimedLogistic.spent += seconds(lambda: LogisticRegression.fit(self, X, y), 1)
        return self

    def predict_proba(self, X):
        result = []
        predict = super().predict_proba
        TimedLogistic.spent += seconds(lambda: result.append(predict(X)), 1)
        return result[0]


def estimator_row():
    X, y = make_classification(100_000, 20, n_informative=10, weights=[0.95], random_state=0)
    model, ratios = cutline.PluginClassifier(TimedLogistic()), []
    for _ in range(7):
        TimedLogistic.spent = 0.0
        ratios.append(seconds(lambda: model.fit(X, y), 1) / TimedLogistic.spent)
    return (
        "`PluginClassifier.fit`, 100,000 rows",
        "its model's fits and predictions",
        sorted(ratios)[3],
    )


def command_row():
    def timed(*arguments):
        return seconds(
            lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True), 9
        )

    example = Path(__file__).parents[1] / "examples" / "scores.csv"
    ours = timed(
        "-m", "cutline", "tune", example, "--label", "label", "--score", "score", "--no-validate"
    )
    return (
        "`cutline tune --no-validate`, 1,797 rows",
        "importing Polars and NumPy",
        ours / timed("-c", "import polars, numpy"),
    )


if __name__ == "__main__":
    rows = (row() for row in (estimator_row, command_row))
    print_table(["Work", "Against", "Time"], ((*names, f"{ratio:.2f}x") for *names, ratio in rows))
