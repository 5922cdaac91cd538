"""Measures' names as people write them. Each can still be typed as it is shown."""

import re

_SPELT = {
    "npv": "NPV",
    "fpr": "false positive rate",
    "fnr": "false negative rate",
    "youden": "Youden index",
    "gtppr": "G-TP/PR",
    "gmean": "G-mean",
    "hmean": "H-mean",
    "qmean": "Q-mean",
    "jaccard": "Jaccard",
    "mcc": "MCC",
    "lr_plus": "positive likelihood ratio",
    "lr_minus": "negative likelihood ratio",
    "roc_auc": "ROC AUC",
    "partial_auc": "partial AUC",
    "brier": "Brier score",
    "eer": "equal error rate",
}


def in_words(name: str) -> str:
    """f1_macro is macro F1, and flag_rate is flag rate."""
    if "+" in name:
        return " + ".join(map(in_words, name.split("+")))
    base, _, last = name.rpartition("_")
    if last in ("macro", "micro", "samples", "weighted"):
        return f"{last} {in_words(base)}"
    stem, at, size = name.partition("@")
    spelt = stem.upper() if re.fullmatch(r"f[\d.]+", stem) else _SPELT.get(stem, stem)
    return spelt.replace("_", " ") + at + size
