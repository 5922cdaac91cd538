"""The docs' recipes for other libraries: make test-integrations."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cutline
from tests.recipes import recipe
from tests.samples import gaussian

pytest.importorskip("torch", reason="Needs the integrations extra.")
pytestmark = [pytest.mark.integration, pytest.mark.filterwarnings("ignore")]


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


@pytest.mark.parametrize("seed", range(6))
def test_a_real_trainer_survives_an_untrained_model_and_logs_a_probability(folder, seed):
    import torch
    from transformers import Trainer, TrainingArguments

    class Net(torch.nn.Linear):
        def forward(self, x, labels=None):
            logits = super().forward(x)
            return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}

    rng = np.random.default_rng(0)
    X = rng.normal(size=(512, 4)).astype(np.float32)
    y = X[:, 0] + X[:, 1] + rng.normal(size=512) > 1
    rows = [{"x": x, "labels": int(label)} for x, label in zip(X, y, strict=True)]
    torch.manual_seed(seed)
    settings = TrainingArguments(
        "out",
        batch_eval_metrics=True,
        eval_on_start=True,
        learning_rate=0.1,
        num_train_epochs=1,
        report_to=[],
        save_strategy="no",
        use_cpu=True,
    )
    compute = run_recipe("ComputeMetrics")["compute_metrics"]
    model = Net(4, 2)
    trainer = Trainer(
        model, settings, train_dataset=rows, eval_dataset=rows, compute_metrics=compute
    )
    trainer.train()
    logged = trainer.evaluate()
    probabilities = model(torch.tensor(X), torch.tensor(y * 1))["logits"].softmax(-1)[:, 1]
    flags = (probabilities >= logged["eval_threshold"]).numpy()
    assert f1_score(y, flags) == pytest.approx(logged["eval_f1"], abs=0.005)
    assert trainer.evaluate([row for row in rows if not row["labels"]])["eval_f1"] == 0


@pytest.mark.parametrize("method", ["smooth", "exact", "prior"])
def test_a_threshold_decides_alike_in_bfloat16(method):
    import torch

    for seed in range(30):
        truth, scores = gaussian(2000, 0.2, 3, seed)
        scores = torch.tensor(scores).bfloat16()
        rule = cutline.tune(truth, scores, "gmean", method=method)
        assert np.array_equal((scores >= rule.threshold).numpy(), rule.predict(scores))


def sure_of_itself(columns):
    """Naive Bayes counts each copy of a feature as new evidence."""
    rng = np.random.default_rng(0)
    y = (rng.random(3000) < 0.1).astype(int)
    X = rng.normal(2.5 * y)[:, None] + rng.normal(0, 0.1, (3000, columns))
    return X.astype(np.float32), y


def test_onnx_refuses_a_threshold_that_its_floats_cannot_tell():
    from skl2onnx import to_onnx

    X, y = sure_of_itself(20)
    tuned = cutline.PluginClassifier(GaussianNB()).fit(X.astype(float), y)
    with pytest.raises(cutline.InputError, match="graph's floats"):
        to_onnx(tuned, X[:1])


def test_onnx_flags_votes_that_equal_the_threshold():
    from onnxruntime import InferenceSession
    from skl2onnx import to_onnx

    X, y = sure_of_itself(2)
    tuned = cutline.PluginClassifier(KNeighborsClassifier(10)).fit(X[:800], y[:800])
    tuned.rule_ = cutline.Rule(0.7)
    assert (tuned.predict_proba(X)[:, 1] == 0.7).any()
    session = InferenceSession(to_onnx(tuned, X[:1]).SerializeToString())
    assert np.array_equal(session.run(None, {"X": X})[0], tuned.predict(X))


@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize("is_piped", [False, True])
def test_onnx_refuses_raw_scores(by_id, is_piped):
    from skl2onnx import to_onnx

    X, y = sure_of_itself(2)
    model = (
        make_pipeline(StandardScaler(), LogisticRegression()) if is_piped else LogisticRegression()
    )
    tuned = cutline.PluginClassifier(model).fit(X, y)
    inner = tuned.estimator_[-1] if is_piped else tuned.estimator_
    with pytest.raises(cutline.InputError, match="raw_scores"):
        to_onnx(tuned, X[:1], options={id(inner) if by_id else type(inner): {"raw_scores": True}})


def test_onnx_refuses_a_classifier_inside_an_ensemble():
    from skl2onnx import to_onnx
    from sklearn.ensemble import BaggingClassifier

    y, scores = gaussian(300, 0.3)
    X = np.c_[scores, scores**2].astype(np.float32)
    model = BaggingClassifier(cutline.PluginClassifier(LogisticRegression()), 2, random_state=0)
    with pytest.raises(cutline.InputError, match="outermost"):
        to_onnx(model.fit(X, y.astype(int)), X[:1])
