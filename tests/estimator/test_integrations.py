"""The docs' recipes for other libraries: make test-integrations."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cutline

pytest.importorskip("torch", reason="Needs the integrations extra.")
pytestmark = [pytest.mark.integration, pytest.mark.filterwarnings("ignore")]
PAGE = (Path(__file__).parents[2] / "docs/training-loops.md").read_text("utf-8")


def recipe(word):
    return next(
        code for code in re.findall(r"^```py\w*\n(.*?)^```", PAGE, re.S | re.M) if word in code
    )


def run_recipe(word):
    exec(recipe(word), names := {"cutline": cutline})
    return names


def test_xgboost_keeps_its_best_round():
    names = run_recipe("XGBClassifier")
    model, X, y = names["model"], names["X"][2000:], names["y"][2000:]
    rounds = range(1, model.get_booster().num_boosted_rounds() + 1)
    each = (model.predict_proba(X, iteration_range=(0, last))[:, 1] for last in rounds)
    values = [cutline.tune(y, scores, method="exact").value for scores in each]
    assert values[model.best_iteration] == pytest.approx(max(values), abs=1e-5)
    assert max(values) > values[0] + 0.05


def test_two_processes_sum_their_counts(folder):
    Path("train.py").write_text(recipe("all_reduce"))
    subprocess.run(
        [sys.executable, "train.py"], check=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    )
    rule = cutline.load("rule.json")
    assert rule.counts.total == 2 * 20 * 256
    assert rule.value > 0.7


def test_compute_metrics_starts_afresh_each_time():
    from types import SimpleNamespace

    import torch

    compute = run_recipe("ComputeMetrics")["compute_metrics"]
    logits = torch.tensor([[2.0, 0], [0, 1], [0, 9]], dtype=torch.bfloat16, requires_grad=True)
    batch = SimpleNamespace(predictions=logits, label_ids=torch.tensor([0, 1, -100]))
    assert compute(batch, compute_result=False) is None
    assert (compute(batch)["tp"], compute(batch)["tp"]) == (2, 1)


def test_mlflow_gives_the_same_decisions(folder, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    names = run_recipe("mlflow")
    loaded = names["mlflow"].sklearn.load_model("model")
    assert np.array_equal(loaded.predict(names["X"]), names["model"].predict(names["X"]))


@pytest.mark.parametrize("classes", [[0, 1], ["ok", "fraud"], ["a", "b", "c"]])
@pytest.mark.parametrize(
    "model",
    [
        None,
        RandomForestClassifier(20, random_state=0),
        make_pipeline(StandardScaler(), LogisticRegression()),
    ],
)
def test_onnx_decides_as_predict_does(model, classes):
    from onnxruntime import InferenceSession
    from skl2onnx import to_onnx

    shares = [0.8, 0.15][: len(classes) - 1]
    X, y = make_classification(
        900, n_informative=6, n_classes=len(classes), weights=shares, random_state=0
    )
    X, y = X.astype(np.float32), np.array(classes)[y]
    options = {"pos_label": classes[1]} if len(classes) == 2 else {"measure": "balanced_accuracy"}
    tuned = cutline.PluginClassifier(model, **options).fit(X[:500], y[:500])
    session = InferenceSession(to_onnx(tuned, X[:1]).SerializeToString())
    decisions = session.run(None, {"X": X})[0]
    assert decisions.tolist() == tuned.predict(X).tolist()
    assert decisions.tolist() != tuned.estimator_.predict(X).tolist()
