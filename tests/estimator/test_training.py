"""cutline train"""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score

import cutline
from cutline.estimator.logistic import StandardisedLogistic, TableLogistic

KINDS = {"dose": False, "ward": True}


def patients(rows, seed):
    rng = np.random.default_rng(seed)
    dose, ward = rng.normal(50, 10, rows).round(2), rng.choice(["a", "b", "c"], rows)
    sick = (dose - 50) / 4 + 2 * (ward == "b") + rng.logistic(size=rows) > 4
    dose = pl.Series(np.where(rng.random(rows) < 0.1, np.nan, dose)).fill_nan(None)
    return pl.DataFrame({"id": range(rows), "dose": dose, "ward": ward, "sick": sick})


@pytest.fixture
def trained(run, tmp_path):
    patients(800, 0).write_csv(tmp_path / "train.csv")
    options = "--label", "sick", "--exclude", "id", "-o", tmp_path / "model.json", "--json"
    return run("train", tmp_path / "train.csv", *options).json


def test_the_file_decides_as_the_estimator_does_and_the_estimate_holds(trained, run, tmp_path):
    table, new = patients(800, 0), patients(5000, 1)
    estimator = cutline.PluginClassifier(TableLogistic(KINDS)).fit(table, table["sick"])
    odd = (
        pl.when(pl.col("id") < 9)
        .then(pl.lit("unseen"))
        .otherwise(pl.col("ward").str.to_uppercase())
    )
    new = new.select("sick", odd.alias("ward"), "dose")
    new.write_csv(tmp_path / "new.csv")
    applied = pl.read_csv(run("apply", tmp_path / "model.json", tmp_path / "new.csv").out.encode())
    expected = estimator.predict(new).tolist()
    assert applied["decision"].to_list() == expected
    assert cutline.load(tmp_path / "model.json").predict(new.to_pandas()).tolist() == expected
    judged = run("evaluate", tmp_path / "new.csv", "--rule", tmp_path / "model.json", "--json").json
    assert judged["measures"]["f1"]["value"] == pytest.approx(f1_score(new["sick"], expected))
    assert (
        trained["estimate"]["low"] < judged["measures"]["f1"]["value"] < trained["estimate"]["high"]
    )


def test_the_library_evaluates_a_model_as_the_command_does(trained, run, tmp_path):
    model = cutline.load(tmp_path / "model.json")
    new = patients(900, 1)
    new.write_csv(tmp_path / "new.csv")
    printed = run("evaluate", tmp_path / "new.csv", "--rule", tmp_path / "model.json", "--json")
    for result in (
        cutline.evaluate("sick", new, model),
        cutline.evaluate(new["sick"], new.drop("sick").to_pandas(), model),
        cutline.evaluate("sick", None, model, data=new),
    ):
        assert result.to_dict()["measures"] == printed.json["measures"]
    with pytest.warns(cutline.CutlineWarning, match="trained on"):
        cutline.evaluate("sick", patients(800, 0), model)
    with pytest.raises(cutline.InputError, match="makes its own scores"):
        cutline.evaluate(new["sick"], model.scores(new), model)
    with pytest.raises(cutline.InputError, match="makes its own scores"):
        systems = {"a": new["id"], "b": -new["id"]}
        cutline.compare(new["sick"], systems, thresholds={"a": model, "b": 0}, n_resamples=10)


def test_the_scorer_is_logistic_regression_on_the_encoded_columns():
    table = patients(500, 0)
    dose = table["dose"]
    design = np.c_[dose.fill_null(dose.mean()), dose.is_null(), table["ward"].to_dummies()]
    expected = StandardisedLogistic().fit(design, table["sick"]).predict_proba(design)
    assert TableLogistic(KINDS).fit(table, table["sick"]).predict_proba(table) == pytest.approx(
        expected, abs=1e-6
    )


def test_training_rows_missing_columns_and_slips_are_pointed_out(trained, run, tmp_path):
    file, model = tmp_path / "train.csv", tmp_path / "model.json"
    assert "trained on" in run("evaluate", file, "--rule", model).err
    assert '"id" looks like an id' in run("train", file, "--label", "sick", "--no-validate").err
    patients(9, 0).drop("ward").write_csv(file)
    assert 'no column "ward"' in run("apply", model, file).err
    patients(99, 0).with_columns(pl.col("dose").cast(str).shift(1, fill_value="high")).write_csv(
        file
    )
    assert '"high" on line 2' in run("train", file, "--label", "sick").err


@pytest.mark.parametrize(
    "options",
    [
        "--by ward",
        "--time id",
        "--groups id --weight id",
        "--subject-to recall>=0.5 --guarantee 0.9",
        "--cost-fp 1 --cost-fn id",
    ],
)
def test_it_takes_the_options_of_tune(options, run, tmp_path):
    patients(600, 0).write_csv(file := tmp_path / "train.csv")
    found = run(
        "train", file, "--label", "sick", *options.split(), "-o", tmp_path / "m.json", "--json"
    ).json
    assert found["estimate"]["value"] > 0
    assert run("apply", tmp_path / "m.json", file).out.count("true") > 50


@pytest.mark.parametrize(
    ("text", "cause"), [("x,label\n", "has no rows"), ("x,label\n,0\n,1\n", "no column left")]
)
def test_a_table_with_nothing_to_learn_from_says_what_it_lacks(run, tmp_path, text, cause):
    (tmp_path / "t.csv").write_text(text)
    result = run("train", tmp_path / "t.csv", "--label", "label")
    assert (result.status, cause in result.err) == (2, True)
