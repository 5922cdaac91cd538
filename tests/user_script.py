"""A user's script. It runs, and test_types.py has mypy check it. A line that ends in an ignore is
a mistake which must be caught: in strict mode, an ignore that is not needed is an error."""

from pathlib import Path
from typing import assert_type

import numpy as np
import polars as pl

import cutline


def correct_use(folder: Path) -> None:
    rng = np.random.default_rng(0)
    y = rng.random(200) < 0.3
    scores = rng.normal(size=200) + 3 * y
    table = pl.DataFrame({"y": y, "s": scores, "site": ["a", "b"] * 100})

    rule = cutline.tune(y, scores, "f1", method="smooth", subject_to="precision>=0.5")
    assert_type(rule, cutline.Rule)
    threshold: float = rule.threshold
    flags: np.typing.NDArray[np.bool_] = rule.predict(scores)
    condition: str = rule.to_sql("score")
    assert_type(rule.predict("s", data=table.lazy()), pl.LazyFrame)
    assert_type(rule.findings, tuple[cutline.Finding, ...])
    assert flags.sum() == rule.counts.flagged
    assert str(threshold) in condition

    by_site = cutline.tune("y", "s", by="site", data=table)
    assert_type(by_site["a"], cutline.Rule)

    assert_type(cutline.tune("y", "s", by="site", joint=True, data=table), cutline.GroupRule)
    assert_type(cutline.tune(y, {"a": scores}, combine="any"), cutline.BaseRule)
    assert_type(cutline.tune(y, scores, "linear_kappa"), cutline.BaseRule)
    price = cutline.cost(fp=1, fn=np.abs(scores))
    assert_type(cutline.tune(y, scores, price, per_row=True), cutline.BaseRule)
    bands = cutline.triage(y, scores, flag="precision>=0.9", clear="npv>=0.9")
    assert_type(cutline.evaluate(y[1:], scores[1:], bands).actions["flag"].share, cutline.Estimate)

    rule.save(folder / "rule.json")
    loaded = cutline.load(folder / "rule.json")
    assert_type(loaded, cutline.BaseRule)
    assert loaded.predict(scores).any()
    assert loaded.threshold + 0.0 == threshold

    plan = cutline.sample(scores, 60, rounds=1)
    plan.after(y).save(folder / "plan.json")
    plan = cutline.load(folder / "plan.json", cutline.Plan)
    assert_type(cutline.tune(y, scores, plan=plan), cutline.Rule)

    tags = pl.DataFrame({"x": scores, "z": -scores})
    for_tags = cutline.tune(np.c_[y, ~y], tags, "f1_macro")
    assert isinstance(for_tags, cutline.LabelRule)
    assert_type(for_tags.predict(tags), pl.DataFrame)
    assert cutline.decide([0.9, 0.1]).tolist() == [True, False]

    check = cutline.validate(y, scores, n_resamples=20, groups=np.arange(200) // 2)
    assert_type(check.estimate.low, float)
    assert_type(cutline.evaluate(y, -scores, 0.0, direction="lower")["f1"], cutline.Estimate)
    result = cutline.compare(y, {"a": scores, "b": scores.round()}, n_resamples=20)
    assert_type(result["a", "b"].tuned.pvalue, float)
    cutline.save_report(result, folder / "report.html")
    assert_type(cutline.PluginClassifier(measure="gmean").measure, str | cutline.Measure)


def mistakes() -> None:
    rule = cutline.tune([0, 1], [0.1, 0.9])
    print(rule.treshold)  # type: ignore[attr-defined]
    print(cutline.load("rule.json").treshold)  # type: ignore[attr-defined]
    print(rule.predict([0.5]).summ())  # type: ignore[attr-defined]
    print(cutline.decide([0.5]).summ())  # type: ignore[attr-defined]
    cutline.tuen([0, 1], [0.1, 0.9])  # type: ignore[attr-defined]
    cutline.tune([0, 1], [0.1, 0.9], method="smoth")  # type: ignore[call-overload]
    cutline.validate([0, 1], [0.1, 0.9], n_resample=20)  # type: ignore[call-arg]
    cutline.save_report(rule, "report.html")  # type: ignore[arg-type]
