"""The cells for what papers report: textbook intervals, parts of the ROC curve, and the best k."""

import numpy as np

import cutline
from benchmarks.honesty.intervals import against_truth
from benchmarks.honesty.rates import rivals


def evaluate_fixed_rule(design, pool, rows, rng, **options):
    sample = design(pool, rows, rng)
    rule = cutline.Rule(float(pool.cut_flagging(pool.share)))
    result = cutline.evaluate(sample.truth, sample.scores, rule, **sample.options, **options)
    return result, sample.cells(rule)


def classical(design, pool, rows, rng):
    result, cells = evaluate_fixed_rule(design, pool, rows, rng, intervals="classical")
    tp, fp, fn, tn = cells
    found = against_truth(result, cells)
    found["roc_auc"] = result["roc_auc"], pool.roc_auc
    found["lr_plus"] = result["lr_plus"], (tp / (tp + fn)) / (fp / (fp + tn))
    found["lr_minus"] = result["lr_minus"], (fn / (tp + fn)) / (tn / (fp + tn))
    return result, found


def for_reviewers(design, pool, rows, rng):
    result, (tp, fp, _, _) = evaluate_fixed_rule(design, pool, rows, rng)
    true = {
        "partial_auc": pool.partial_auc(0.1),
        "eer": pool.equal_error_rate,
        "net_benefit@0.2": tp - fp * 0.2 / 0.8,
    }
    return result, {name: (result[name], value) for name, value in true.items()}


def ranked(design, pool, rows, rng):
    """The paired test of two AUCs that are equal."""
    sample, systems = rivals(design, pool, rows, rng)
    result = cutline.compare(sample.truth, systems, n_resamples=20, rng=rng, **sample.options)
    return {"called different": result.pairs[0].roc_auc.pvalue < 0.05}


def at_k(table, rows, rng):
    result = cutline.evaluate(*table.draw(rng, rows), 0.5)
    true_labels = table.truth.sum(axis=1)
    has_label = true_labels > 0
    found = {}
    for k in (1, 3):
        hits = table.truth_by_rank[:, :k].sum(axis=1)
        recall = np.mean(hits[has_label] / true_labels[has_label])
        found[f"precision@{k}"] = result[f"precision@{k}"], hits.mean() / k
        found[f"recall@{k}"] = result[f"recall@{k}"], recall
    return result, found
