"""Make scores.csv: python examples/make_scores.py

The data is the handwritten digits set that scikit-learn bundles (Alpaydin and Kaynak, UCI,
CC BY 4.0). The task is to find the eights, one image in ten. Each score is out of fold.
"""

from pathlib import Path

import polars as pl
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

pixels, digit = load_digits(return_X_y=True)
is_eight = (digit == 8).astype(int)
folds = StratifiedKFold(5, shuffle=True, random_state=0)
models = {
    "score": make_pipeline(StandardScaler(), LogisticRegression(C=0.01)),
    "bayes": BernoulliNB(binarize=8),
}
scores = {
    name: cross_val_predict(model, pixels, is_eight, cv=folds, method="predict_proba")[:, 1]
    for name, model in models.items()
}
table = pl.DataFrame({"image": range(len(digit)), "label": is_eight} | scores)
table.write_csv(Path(__file__).with_name("scores.csv"), float_precision=6)
