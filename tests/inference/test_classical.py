"""What a journal asks for, against published values and plain formulas."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.metrics import roc_auc_score

import cutline
from tests.samples import gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
TRUTH, SCORES = gaussian(400, share=0.3)
OTHER = (SCORES + np.random.default_rng(0).normal(0, 0.2, 400)).round(1)


def test_the_values_of_proc(data_folder):
    rows = {"data": pl.read_csv(data_folder / "cutpoints/aSAH.csv"), "pos_label": "Poor"}
    result = cutline.evaluate("outcome", "s100b", 0.205, intervals="classical", **rows)
    assert list(vars(result["auc"]).values()) == pytest.approx(
        [0.731369, 0.630118, 0.832619], abs=1e-6
    )
    assert result["partial_auc"].value == pytest.approx(0.032757, abs=1e-6)
    pair = cutline.compare("outcome", ["s100b", "wfns"], **rows, method="exact")["s100b", "wfns"]
    assert pair.roc_auc.pvalue == pytest.approx(0.027176, abs=1e-6)
    assert (
        cutline.tune("outcome", "s100b", "closest.topleft", **rows, method="exact").counts
        == result.counts
    )

    theirs = pl.read_csv(data_folder / "cutpoints/aSAH_s100b_pROC_coords.csv").reverse()
    theirs = theirs.with_columns(pl.col("youden") - 1).rename({"lr_pos": "lr+", "lr_neg": "lr-"})
    ours = cutline.curve("outcome", "s100b", zero_division="skip", **rows)
    names = {
        name: name
        for name in theirs.columns
        if name not in ("threshold", "fdr") and not name.startswith("1-")
    }
    for column, name in (names | {"lr+": "lr_plus", "lr-": "lr_minus"}).items():
        # Flagging every row has a negative likelihood ratio of 1 here, and of 0/0 in pROC.
        cuts = slice(-1 if column == "lr-" else None)
        assert ours[name][cuts] == pytest.approx(theirs[column].to_numpy()[cuts], nan_ok=True), name


def placements(scores):
    wins = np.sign(scores[TRUTH][:, None] - scores[~TRUTH]) / 2 + 0.5
    return wins.mean(axis=1), wins.mean(axis=0)


def error_of(parts):
    return np.sqrt(sum(part.var(ddof=1) / len(part) for part in parts))


@pytest.mark.parametrize("level", [0.9, 0.95])
def test_classical_intervals_are_the_textbooks(level):
    result = cutline.evaluate(TRUTH, OTHER, 0.4, intervals="classical", confidence_level=level)
    tp, fp, fn, tn = result.counts.cells
    z = stats.norm.ppf((1 + level) / 2)
    for name, (part, whole) in {
        "sensitivity": (tp, tp + fn),
        "npv": (tn, tn + fn),
        "accuracy": (tp + tn, 400),
    }.items():
        wilson = stats.binomtest(part, whole).proportion_ci(level, method="wilson")
        assert (result[name].low, result[name].high) == pytest.approx(wilson)
    auc = result["roc_auc"]
    assert auc.high - auc.value == pytest.approx(z * error_of(placements(OTHER)))
    spread = np.sqrt(fn / tp / (tp + fn) + tn / fp / (fp + tn))
    assert np.log(result["lr_plus"].high / result["lr_plus"].value) == pytest.approx(z * spread)
    assert all(name in repr(result) for name in ("Wilson", "DeLong"))


def test_delongs_interval_is_doubted_where_it_rests_on_few_mistakes():
    def codes(scores, **options):
        return [each.code for each in cutline.evaluate(TRUTH, scores, 0.5, **options).findings]

    nearly_perfect = SCORES + TRUTH / 2
    assert "interval_unreliable" in codes(nearly_perfect, intervals="classical")
    assert "interval_unreliable" not in codes(nearly_perfect)
    assert "interval_unreliable" not in codes(OTHER, intervals="classical")


def test_recall_at_k_allows_for_a_miss_where_none_was_seen():
    tags = np.eye(4, dtype=bool)[np.arange(20) % 4]
    jeffreys = stats.beta.ppf(0.025, 20, 0.5)
    assert cutline.evaluate(tags, tags * 0.9, 0.5)["recall@1"].low == pytest.approx(
        jeffreys, abs=0.03
    )


@pytest.mark.parametrize(
    "option", [{"groups": np.arange(400) // 4}, {"sample_weight": SCORES}, {"prevalence": 0.1}]
)
def test_they_are_refused_where_they_would_not_hold(option):
    with pytest.raises(cutline.InputError, match="default intervals allow for that"):
        cutline.evaluate(TRUTH, SCORES, 0.4, intervals="classical", **option)


def test_the_paired_test_of_aucs_and_its_form_for_clusters():
    gaps = [a - b for a, b in zip(placements(SCORES), placements(OTHER), strict=True)]
    result = cutline.compare(TRUTH, {"a": SCORES, "b": OTHER}, n_resamples=20)
    gap = result["a", "b"].roc_auc
    assert gap.value == pytest.approx(gaps[0].mean()) == -result["b", "a"].roc_auc.value
    assert gap.pvalue == pytest.approx(2 * stats.norm.sf(abs(gap.value) / error_of(gaps)))
    thrice = {"a": SCORES.repeat(3), "b": OTHER.repeat(3)}
    repeated = cutline.compare(TRUTH.repeat(3), thrice, groups=np.arange(1200) // 3, n_resamples=20)
    assert repeated["a", "b"].roc_auc.high == pytest.approx(gap.high, rel=0.02)


@pytest.mark.parametrize("most", [0.1, 0.37])
def test_partial_auc_and_the_equal_error_rate(most):
    result = cutline.evaluate(TRUTH, OTHER, 0.4, show=f"pAUC@{most}")
    least = most**2 / 2
    standardised = (1 + (result[f"partial_auc@{most}"].value - least) / (most - least)) / 2
    assert standardised == pytest.approx(roc_auc_score(TRUTH, OTHER, max_fpr=most))
    cuts = cutline.curve(TRUTH, OTHER)
    assert result["eer"].value == pytest.approx(
        np.interp(0, cuts["fpr"] - cuts["fnr"], cuts["fpr"])
    )
    assert cutline.tune(TRUTH, OTHER, "eer").value == np.maximum(cuts["fpr"], cuts["fnr"]).min()


def test_the_decision_curve_is_net_benefit_at_each_risk():
    risks, benefits, _ = cutline.evaluate(TRUTH, SCORES, 0.4)._profile.decision_curve()
    for risk, benefit in zip(risks[::40], benefits[::40], strict=True):
        assert cutline.evaluate(TRUTH, SCORES, risk)[f"net_benefit@{risk}"].value == pytest.approx(
            benefit
        )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_precision_and_recall_at_k(form):
    rng = np.random.default_rng(0)
    tags = rng.random((200, 8)) < 0.2
    scores = (1 + rng.random((200, 8)) + tags / 2).round(1)
    result = cutline.evaluate(tags, form(scores), 1.8, show="precision@2")
    for k in (1, 2, 5):
        hits = np.take_along_axis(tags, np.argsort(-scores, kind="stable")[:, :k], 1).sum(axis=1)
        some = tags.any(axis=1)
        assert result[f"precision@{k}"].value == pytest.approx(hits.mean() / k)
        assert result[f"recall@{k}"].value == pytest.approx(
            (hits[some] / tags[some].sum(axis=1)).mean()
        )
    with pytest.raises(cutline.InputError, match="`show`"):
        result["precision@4"]


def test_the_diagnostic_table_keeps_the_users_words(run, tmp_path):
    sex = ["f", "m"] * 200
    result = cutline.evaluate(TRUTH, SCORES, 0.4, by=sex, intervals="classical")
    table = result.diagnostic_table("Sensitivity", "PPV")
    assert table["group"].to_list() == [None, None, "f", "f", "m", "m"]
    assert table.row(-1)[2:6] == ("PPV", *vars(result.by["m"]["precision"]).values())
    assert result.diagnostic_table().height == 18
    pl.DataFrame({"label": TRUTH, "score": SCORES, "sex": sex}).write_csv(
        file := tmp_path / "f.csv"
    )
    out = run(
        "evaluate",
        file,
        "--threshold",
        0.4,
        "--by",
        "sex",
        "--show",
        "diagnostic",
        "--measure",
        "sensitivity",
    ).out
    assert (out.count("PPV"), "recall" in out, "precision" in out) == (2, False, False)


WARD = np.where(TRUTH | (np.arange(400) % 2 == 0), "mixed", "healthy")


@pytest.mark.parametrize("intervals", ["classical", "default"])
def test_a_subgroup_with_no_positives_has_no_sensitivity(intervals):
    result = cutline.evaluate(TRUTH, SCORES, 0.4, by=WARD, intervals=intervals, show="diagnostic")
    table = result.diagnostic_table("sensitivity", "specificity", "LR+", "AUC")
    undefined = table.filter(pl.col("value").is_nan() & pl.col("low").is_nan())
    assert undefined.select("group", "measure").rows() == [
        ("healthy", name) for name in ("sensitivity", "LR+", "AUC")
    ]
    (line,) = (line for line in str(result).splitlines() if "healthy" in line)
    assert "undefined" in line


def test_the_convention_for_zero_over_zero_is_stated_for_a_subgroup_too():
    result = cutline.evaluate(TRUTH, SCORES, 0.4, by=WARD)
    assert result.by["healthy"]["recall"].value == 0
    assert "0/0 counts as 0" in str(result)
    assert any('group "healthy"' in finding.message for finding in result.findings)


@pytest.mark.parametrize("by", [None, "ward"])
def test_the_command_writes_the_diagnostic_table(by, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = pl.DataFrame({"label": TRUTH, "score": SCORES, "ward": WARD})
    rows.write_csv("f.csv")
    flags = ["--show", "Sensitivity,PPV", "--table", "t.csv", *(["--by", by] if by else [])]
    assert run("evaluate", "f.csv", "--threshold", 0.4, *flags).status == 0
    result = cutline.evaluate("label", "score", 0.4, by=by, data=rows)
    expected = result.diagnostic_table("Sensitivity", "PPV")
    assert pl.read_csv("t.csv").to_dicts() == expected.fill_nan(None).to_dicts()


def test_likelihood_ratios_go_by_their_signs():
    result = cutline.evaluate(TRUTH, SCORES, 0.4)
    assert (result["LR+"], result["LR-"]) == (result["lr_plus"], result["lr_minus"])
