"""What people call their columns of labels and of scores."""

import re

from cutline.cli.files.header import as_headed

# These mean nothing else, so such a column is taken even if it is damaged.
SURE = {
    "label": (
        *("label", "labels", "y_true", "y_test", "true_label", "true_class", "truth"),
        *("ground_truth", "gold", "gold_label", "target"),
    ),
    "score": (
        *("score", "scores", "y_score", "y_prob", "y_proba", "y_pred_prob", "y_pred_proba"),
        *("prob", "proba", "probability", "pred_prob", "pred_proba", "predicted_probability"),
    ),
}
# These count only if the column's values fit: y may be a coordinate, and a prediction a class.
LIKELY = {
    "label": ("y", "class", "actual", "outcome", "observed", "obs"),
    "score": ("y_pred", "y_hat", "pred", "prediction", "predicted", "logit", "risk", "llr"),
}
EVERY_SURE_NAME = (*SURE["label"], *SURE["score"])


def plain_name(column: str) -> str:
    """Y True, y-true and result.y_true are all y_true."""
    return "_".join(re.findall(r"[^\W_]+", as_headed(column).casefold().rpartition(".")[2]))
