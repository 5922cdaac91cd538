"""Groups for every kind of rule, and one policy for groups, labels, categories and budgets."""

import pickle
import re
import sqlite3
from functools import partial

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, ndtr
from scipy.stats import norm
from sklearn.metrics import accuracy_score, cohen_kappa_score, f1_score

import cutline
from tests.samples import codes, decisions_in, gaussian, tagged, three_classes

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")

ROWS = 1800


def sites(seed=0, rows=ROWS):
    """Three sites whose scores lie far apart, with all that any kind of rule reads."""
    rng = np.random.default_rng(seed)
    site = rng.choice(["east", "north", "west"], rows)
    shift = 1.5 * (site == "north") - 1.5 * (site == "west")
    y = rng.random(rows) < 0.3
    kind = rng.choice(3, rows, p=[0.6, 0.3, 0.1])
    odds = np.exp(rng.normal(2 * np.eye(3)[kind]) + np.outer(shift, [0, 1, -1]))
    return pl.DataFrame(
        {
            "site": site,
            "y": y,
            "a": rng.normal(3 * y + shift),
            "b": rng.normal(1.5 * y - shift),
            "amount": rng.integers(5, 200, rows),
            "kind": np.array(list("xyz"))[kind],
            **{f"p_{name}": odds[:, key] / odds.sum(axis=1) for key, name in enumerate("xyz")},
            "grade": kind,
            "severity": rng.normal(kind + shift, 0.5),
        }
    )


# Each kind's truth, scores, measure and options.
KINDS = {
    "threshold": ("y", "a", "f1", {}),
    "combine": ("y", ["a", "b"], "recall", {"combine": "any", "subject_to": "fpr<=5%"}),
    "costs": ("y", "a", cutline.cost(fp=20, fn="amount"), {"per_row": True}),
    "triage": ("y", "a", "review_rate", {"subject_to": "precision>=0.95;npv>=0.98"}),
    "classes": ("kind", "p_*", "f1_macro", {}),
    "grades": ("grade", "severity", "quadratic_kappa", {}),
}


def tuned(kind, table, **more):
    truth, scores, measure, options = KINDS[kind]
    return cutline.tune(truth, scores, measure, data=table, **options | more)


def flags_for(kind):
    truth, scores, measure, options = KINDS[kind]
    flags = ["--label", truth]
    for score in [scores] if isinstance(scores, str) else scores:
        flags += ["--score", score]
    flags += (
        ["--measure", measure] if kind != "costs" else ["--cost-fp", "20", "--cost-fn", "amount"]
    )
    for name, value in options.items():
        flags += [f"--{name.replace('_', '-')}", *([] if value is True else [value])]
    return flags


@pytest.mark.parametrize("kind", KINDS)
def test_each_group_gets_the_rule_of_its_own_rows(kind):
    table = sites()
    rule = tuned(kind, table, by="site", method="exact")
    for (name,), rows in table.group_by("site"):
        alone = tuned(kind, rows, method="exact")
        assert type(rule[name]) is type(alone)
        assert rule[name].value == pytest.approx(alone.value, abs=0.02 * (kind == "costs"))
        assert rule.predict(data=rows).tolist() == rule[name].predict(data=rows).tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_rules_by_group_beat_one_rule_on_new_rows(kind):
    truth, scores, measure, _ = KINDS[kind]
    own, shared = (
        cutline.evaluate(truth, scores, tuned(kind, sites(), **more), data=sites(1, 20_000))
        for more in ({"by": "site"}, {})
    )
    sign = -1 if kind in ("costs", "triage") else 1
    assert sign * (own[measure].value - shared[measure].value) > 0.01


@pytest.mark.parametrize("kind", KINDS)
def test_every_route_gives_one_rule_and_one_decision(kind, run):
    table, new = sites(), sites(1, 300).with_columns(pl.col("site").replace("west", "unseen"))
    rule = tuned(kind, table, by="site")
    expected = rule.predict(data=new).tolist()
    assert tuned(kind, table.sample(fraction=1, shuffle=True, seed=1), by="site").threshold == (
        rule.threshold
    )
    table.write_csv("rows.csv")
    new.write_csv("new.csv")
    ran = run("tune", "rows.csv", *flags_for(kind), "--by", "site", "-o", "rule.json")
    assert ran.status == 0, ran.err
    saved = cutline.load("rule.json")
    assert saved.threshold == rule.threshold
    for same in (saved, pickle.loads(pickle.dumps(rule))):
        assert same.predict(data=new).tolist() == expected
    assert decisions_in(rule.predict(data=new.lazy())) == expected
    assert [rule.predict(row) for row in new.head(9).to_dicts()] == expected[:9]
    assert run("apply", "rule.json", "new.csv", "-o", "out.parquet").status == 0
    assert list(map(str, pl.read_parquet("out.parquet")["decision"])) == list(map(str, expected))
    database = sqlite3.connect(":memory:")
    database.execute(f"CREATE TABLE t ({', '.join(new.columns)})")
    database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * new.width)})", new.rows())
    in_sql = database.execute(f"SELECT {rule.to_sql(dialect='sqlite')} FROM t").fetchall()
    database.close()
    assert [decision for (decision,) in in_sql] == expected


@pytest.mark.parametrize("kind", KINDS)
def test_validation_foresees_new_rows(kind):
    truth, scores, measure, options = KINDS[kind]
    check = cutline.validate(truth, scores, measure, by="site", data=sites(), **options)
    on_new = cutline.evaluate(truth, scores, check.rule, data=sites(1, 40_000))[measure].value
    assert check.estimate.low <= on_new <= check.estimate.high
    assert "north" in str(check)


def test_triage_by_group():
    table = sites()
    wanted = {"flag": "precision>=0.9", "clear": "recall>=0.95"}
    rule = cutline.triage(table["y"], table["a"], by=table["site"], **wanted)
    actions = rule.predict(table["a"], by=table["site"])
    result = cutline.evaluate(table["y"], table["a"], rule, by=table["site"])
    assert rule.value == pytest.approx(np.mean(actions == "review"))
    assert result.actions["flag"].share.value == pytest.approx(np.mean(actions == "flag"))
    assert rule["west"].threshold["flag"] < rule["north"].threshold["flag"] - 2


def stages_of(table):
    correct = {"small": table["y"], "large": np.arange(len(table)) % 20 > 0}
    return cutline.Stages(correct, {"small": table["a"]}, {"small": 1, "large": 10})


def test_a_cascade_by_group():
    table = sites()
    wanted = {"subject_to": "accuracy_loss<=0.02"}
    rule = cutline.tune(stages_of(table), "cost", by=table["site"], **wanted)
    assert rule.value < cutline.tune(stages_of(table), "cost", **wanted).value
    answers = rule.predict({"small": table["a"]}, by=table["site"])
    assert rule.value == pytest.approx(1 + 10 * np.mean(answers == "large"))


def test_classes_grades_and_labels_are_audited_by_group():
    table = sites()
    site, is_east = table["site"], (table["site"] == "east").to_numpy()
    for kind, oracle in (
        ("classes", lambda *pair: f1_score(*pair, average="macro")),
        ("grades", lambda *pair: cohen_kappa_score(*pair, weights="quadratic")),
    ):
        truth, scores, measure, _ = KINDS[kind]
        rule = tuned(kind, table)
        result = cutline.evaluate(truth, scores, rule, data=table, by="site")
        pair = table[truth].to_numpy(), rule.predict(data=table)
        assert result.by["east"][measure].value == pytest.approx(
            oracle(*(p[is_east] for p in pair))
        )
        accuracies = [accuracy_score(*(p[site == name] for p in pair)) for name in result.by]
        assert result["accuracy_gap"].value == pytest.approx(np.ptp(accuracies))
        assert result["accuracy_gap"].low > 0
    truth, scores = tagged(ROWS, 4)
    result = cutline.evaluate(truth, scores, [0.3] * 4, by=site, subject_to="recall>=0.5")
    by_site = {
        name: f1_score(truth[site == name], scores[site == name] >= 0.3, average="macro")
        for name in result.by
    }
    assert {name: own["f1_macro"].value for name, own in result.by.items()} == pytest.approx(
        by_site
    )
    assert result["f1_macro_gap"].value == pytest.approx(np.ptp(list(by_site.values())))
    assert result["f1_macro_gap"].low == 0
    assert len(result.requirements) == 4 * 3
    assert "west" in str(result)


def test_detections_masks_and_cascades_are_audited_by_group():
    table = sites(rows=600).with_columns(p=expit(pl.col("a")))
    noise = np.random.default_rng(0).normal(0, 0.1, (600, 3, 3))

    def detections(rows):
        return cutline.Detections(rows["y"], rows["p"], unit=rows["index"], category=rows["kind"])

    def masks(rows):
        own = noise[rows["index"].to_numpy()]
        y, p = (rows[name].to_numpy()[:, None, None] for name in "yp")
        return cutline.Masks(y & (own > -0.1), p + own)

    table = table.with_row_index()
    east = table.filter(site="east")
    by_category = cutline.tune(detections(table), "f1_macro", method="exact")
    for make, rule, measure in (
        (detections, 0.7, "f1"),
        (detections, by_category, "f1_macro"),
        (masks, 0.7, "f1_samples"),
        (stages_of, 1.0, "cost"),
    ):
        result = cutline.evaluate(make(table), rule=rule, by=table["site"])
        assert list(result.by) == ["east", "north", "west"]
        alone = cutline.evaluate(make(east), rule=rule)
        assert result.by["east"][measure].value == pytest.approx(alone[measure].value)
        assert "north" in str(result)
    gap = cutline.evaluate(detections(table), rule=0.7, by=table["site"])["precision_gap"]
    assert (gap.lowest, gap.low > 0) == ("north", True)


def test_coco_images_are_grouped_by_a_field():
    box = [0, 0, 10, 10]
    images = [{"id": key, "camera": "day" if key < 12 else "night"} for key in range(24)]
    objects = [{"id": key, "image_id": key, "category_id": 1, "bbox": box} for key in range(24)]
    truth = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "car"}]}
    found = [{"image_id": key, "category_id": 1, "bbox": box, "score": 0.9} for key in range(15)]
    found = cutline.Detections.from_coco(truth, found)
    for by in ("camera", [image["camera"] for image in images]):
        result = cutline.evaluate(found, rule=0.5, by=by)
        assert [own["recall"].value for own in result.by.values()] == [1, 0.25]
    with pytest.raises(cutline.InputError, match='have no "site"'):
        cutline.evaluate(found, rule=0.5, by="site")


def with_a_weak_key(rows=1500):
    """Three keys, of which the last has scores that say nothing."""
    truth, scores = tagged(rows, 3, 0.2)
    scores[:, 2] = np.random.default_rng(9).permutation(scores[:, 2]).round(1)
    return truth, scores, np.tile(["a", "b", "weak"], rows)


def by_each_kind_of_key(truth, scores, keys, measure, **options):
    """The same rows, with the keys as groups, as labels and as categories."""
    names = list(dict.fromkeys(keys.tolist()))
    y, s = truth.ravel(), scores.ravel()
    as_labels = (dict(zip(names, each.T, strict=True)) for each in (truth, scores))
    found = cutline.Detections(y, s, category=keys)
    return [
        cutline.tune(y, s, measure, by=keys, **options),
        cutline.tune(*as_labels, f"{measure}_macro", **options),
        cutline.tune(found, f"{measure}_macro", **options),
    ]


@pytest.mark.parametrize("options", [{}, {"method": "exact"}, {"guarantee": 0.9}])
def test_a_weak_key_is_switched_off_and_named(options):
    truth, scores, keys = with_a_weak_key()
    for rule in by_each_kind_of_key(
        truth, scores, keys, "recall", subject_to="precision>=0.6", **options
    ):
        assert rule.switched_off == {"weak"}
        (finding,) = (each for each in rule.findings if each.code.endswith("s_off"))
        assert finding.grave
        assert '("weak")' in finding.message


def test_it_is_an_error_only_if_no_key_can_be_served():
    truth, scores, keys = with_a_weak_key()
    y, s = truth.ravel(), scores.ravel()
    wanted = {"subject_to": "precision>=0.99; recall>=0.99"}
    for noun, data, measure, more in (
        ("group", (y, s), "f1", {"by": keys}),
        ("label", (truth, scores), "f1_macro", {}),
        ("category", (cutline.Detections(y, s, category=keys), None), "f1_macro", {}),
    ):
        with pytest.raises(cutline.InfeasibleError, match=f"No {noun} can be served"):
            cutline.tune(*data, measure, **wanted, **more)


def test_any_kind_of_rule_switches_a_weak_group_off():
    truth, scores, keys = with_a_weak_key()
    y, s = truth.ravel(), scores.ravel()
    is_weak = keys == "weak"
    both = np.c_[s, s.round(1)]
    rule = cutline.tune(y, both, "recall", combine="any", by=keys, subject_to="precision>=0.6")
    flags = rule.predict(both, by=keys)
    assert (flags[is_weak].any(), flags[~is_weak].any(), "groups_off" in codes(rule)) == (0, 1, 1)
    assert cutline.evaluate(y, both, rule, by=keys).passed
    bands = cutline.triage(y, s, flag="precision>=0.7", clear="npv>=0.97", by=keys)
    assert set(bands.predict(s, by=keys)[is_weak]) == {"review"}


def test_a_budget_switches_off_a_group_with_too_few_rows():
    scores = np.random.default_rng(0).normal(size=3030)
    keys = np.repeat(["large", "small"], [3000, 30])
    rule = cutline.budget(scores, "fpr<=1%", by=keys, guarantee=0.95)
    assert (rule.switched_off, "groups_off" in codes(rule)) == ({"small"}, True)


@pytest.mark.parametrize("seed", range(3))
def test_groups_labels_and_categories_agree(seed, monkeypatch):
    truth, scores = tagged(600 + seed, 3, 0.2)
    scores = scores ** [0.3, 1, 3]
    keys = np.tile(["a", "b", "c"], len(truth))

    def flags(**options):
        rules = by_each_kind_of_key(truth, scores, keys, "f1", **options)
        by_key = (rule.threshold for rule in rules)
        cuts = (list(each.values()) if isinstance(each, dict) else each for each in by_key)
        return [(scores >= own).sum(axis=0).tolist() for own in cuts]

    groups, labels, categories = flags(method="exact")
    assert groups == labels == categories
    monkeypatch.setattr("cutline.families.groups.GROUP_PULL", cutline.search.by_key.LABEL_PULL)
    groups, labels, categories = flags()
    assert groups == labels == categories


def with_a_rare_class(n_positives, seed=0):
    """A large group, and one whose 5,000 rows score higher and have next to no positives."""
    rng = np.random.default_rng(seed)
    y = np.r_[rng.random(20_000) < 0.1, np.arange(5000) < n_positives]
    by = np.repeat(["en", "sw"], [20_000, 5000])
    return y, rng.normal(3 * y + 1.5 * (by == "sw")), by


@pytest.mark.parametrize("n_positives", [0, 4, 5])
@pytest.mark.parametrize("options", [{}, {"method": "exact"}, {"guarantee": 0.95}])
def test_a_requirement_is_met_on_the_rows_that_it_needs(n_positives, options):
    y, scores, by = with_a_rare_class(n_positives)
    is_good = (by == "sw") & ~y
    for given, more in ((scores, {}), (np.c_[scores, scores.round(1)], {"combine": "any"})):
        rule = cutline.tune(y, given, "recall", subject_to="fpr<=1%", by=by, **options, **more)
        assert 0 < rule.predict(given, by=by)[is_good].mean() <= 0.01
        assert "small_groups" not in codes(rule)


def test_a_small_group_keeps_the_fallback_that_breaks_nothing():
    y, scores, by = with_a_rare_class(0)
    rule = cutline.tune(y, scores, "f1", subject_to="recall>=0.9", by=by)
    assert (rule["sw"] is rule.fallback, "small_groups" in codes(rule)) == (True, True)
    rule = cutline.tune(y, scores, "recall", subject_to="precision>=0.8", by=by)
    assert rule.switched_off == {"sw"}


def test_a_small_groups_guarantee_holds():
    broken = 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        by = np.repeat([0, 1], [1000, 600])
        y = np.r_[rng.random(1000) < 0.2, np.arange(600) < 2]
        scores = rng.normal(3 * y + by)
        rule = cutline.tune(y, scores, "recall", subject_to="fpr<=2%", by=by, guarantee=0.9)
        assert np.isfinite(rule[1].threshold)
        broken += ndtr(1 - rule[1].threshold) > 0.02
    # Of 150 at one in ten, more than 24 has a chance under 1%.
    assert broken <= 24


def test_validate_gives_the_gap_on_new_rows():
    covered, errors = 0, []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        race = np.repeat([0, 1, 2], 300)
        y = rng.random(900) < 0.2 + 0.15 * race
        scores = rng.normal(1.3 * y + 0.2 * race)
        check = cutline.validate(
            y, scores, "accuracy", by=race, subject_to="fpr_gap<=0.02", method="exact"
        )
        true = np.ptp(ndtr(0.2 * np.arange(3) - list(check.rule.threshold.values())))
        covered += check["fpr_gap"].low <= true <= check["fpr_gap"].high
        errors.append(check["fpr_gap"].value - true)
    assert covered >= 37
    # The gap on the tuning rows falls short by twice this.
    assert abs(np.mean(errors)) < 0.01
    assert f"gap of {check['fpr_gap']}" in " ".join(str(check).split())
    with pytest.raises(cutline.InputError, match="is between groups"):
        cutline.validate(y, scores)["fpr_gap"]


@pytest.mark.parametrize("is_lazy", [False, True])
def test_spellings_of_a_name_are_one(is_lazy, run):
    y, scores = gaussian(600, 0.3)
    clean = pl.DataFrame({"y": np.where(y, "yes", "no"), "s": scores, "g": ["fr", "en"] * 300})
    is_odd = pl.int_range(pl.len()) % 7 == 0
    untidy = clean.with_columns(
        pl.when(is_odd).then(pl.col(name).str.to_uppercase() + " ").otherwise(name) for name in "yg"
    )
    expected = cutline.tune("y", "s", by="g", data=clean, method="exact")
    rule = cutline.tune("y", "s", by="g", data=untidy.lazy() if is_lazy else untidy, method="exact")
    assert (rule.threshold, rule.counts) == (expected.threshold, expected.counts)
    untidy.write_csv("f.csv")
    ran = run(
        "tune", "f.csv", "--label", "y", "--score", "s", "--by", "g", "--method", "exact", "--json"
    )
    assert ran.json["threshold"] == expected.threshold


def test_spellings_of_categories_and_classes_are_one():
    y, scores = gaussian(200, 0.4)
    names = np.array(["cat", "dog"] * 100)
    values = {
        cutline.tune(cutline.Detections(y, scores, category=own), "f1_macro").value
        for own in (names, np.r_[["CAT"], names[1:]])
    }
    assert len(values) == 1
    truth, scores = three_classes(300)
    names = np.array(["cat", "dog", "eel"])[truth]
    assert cutline.tune(np.r_[[names[0].upper()], names[1:]], scores) == cutline.tune(names, scores)


def test_a_model_that_tells_names_apart_keeps_them():
    truth, scores = three_classes(300)
    letters = np.array(["A", "a", "b"])[truth]
    rule = cutline.tune(letters, dict(zip("Aab", scores.T, strict=True)))
    assert (rule.classes, rule.measure) == (("A", "a", "b"), "f1_macro")


def test_python_takes_a_plans_goal():
    y, scores = gaussian(5000, 0.3)
    wanted = {"subject_to": "precision>=0.7", "guarantee": 0.9}
    plan = cutline.sample(scores, 400, "recall", rounds=1, **wanted).after(y)
    assert cutline.tune(y, scores, plan=plan) == cutline.tune(
        y, scores, "recall", plan=plan, **wanted
    )


def test_two_integer_groups_have_short_sql():
    y, scores = gaussian(600, 0.3)
    rule = cutline.tune(y, scores, by=[1, 2] * 300, method="exact")
    assert len(rule.to_sql("score", by="site")) < 260


def test_a_refusal_names_the_nearest_floor_that_serves_every_group():
    sizes = {"north": 14, "south": 9, "west": 6}
    keys = np.repeat(list(sizes), 100)
    truth = np.concatenate([np.arange(100) < positives for positives in sizes.values()])
    scores = np.random.default_rng(0).normal(3 * truth) + np.repeat([0, 3, 6], 100)
    with pytest.raises(cutline.InfeasibleError, match="2 of the groups") as refused:
        cutline.tune(truth, scores, "precision", by=keys, subject_to="recall>=0.95")
    floor = float(re.search(r"none off is .*?recall>=(0\.\d+)", str(refused.value))[1])
    rule_at = partial(cutline.tune, truth, scores, "precision", by=keys)
    assert not rule_at(subject_to=f"recall>={floor}").switched_off
    assert rule_at(subject_to=f"recall>={floor + 0.01}").switched_off == {"west"}


@pytest.mark.parametrize("positives", [3, 4, 5])
def test_validate_is_not_misled_by_groups_that_just_have_a_scarce_class(positives):
    """A limit on the false positive rate needs no positives, so every fold can serve them."""
    shifts = np.linspace(-2, 2, 30)
    keys = np.repeat(np.arange(30), 150)
    truth = np.arange(len(keys)) % 150 < positives
    scores = np.random.default_rng(0).normal(1.5 * truth + shifts[keys])
    check = cutline.validate(truth, scores, "recall", subject_to="fpr<=10%", by=keys, rng=0)
    assert abs(check.optimism) < 0.08


def test_groups_that_are_all_tiny_get_the_fallback_under_a_floor():
    keys = [0] * 9 + [1] * 9
    rule = cutline.tune([0, 1] * 9, [0, 1] * 9, "f1", subject_to="recall>=0.5", by=keys)
    assert rule.predict([0, 1], by=[0, 1]).tolist() == [0, 1]


def test_validate_follows_small_groups_that_keep_the_threshold_of_all_rows():
    """Folds that cut just above such a group's scores would overstate its false alarms."""
    errors = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        truth = rng.random(1500) < 0.1
        given = truth, rng.normal(2.5 * truth), "recall"
        check = cutline.validate(
            *given, subject_to="precision>=0.8", by=np.arange(1500) % 100, method="exact", rng=0
        )
        thresholds = [
            check.rule.threshold.get(key, check.rule.fallback.threshold) for key in range(100)
        ]
        errors.append(check["fpr"].value - norm.sf(thresholds).mean())
    assert abs(np.mean(errors)) < 0.006


@pytest.mark.parametrize("kind", ["labels", "categories"])
def test_keys_that_are_off_add_nothing_to_the_interval_of_a_macro_average(kind):
    rng = np.random.default_rng(0)
    truth = rng.random((400, 5)) < 0.2
    scores = rng.normal(truth * np.array([5, 0, 0, 0, 0]))
    given, noun = (truth, scores), "label"
    if kind == "categories":
        unit, category = np.indices(truth.shape).reshape(2, -1)
        given = (cutline.Detections(truth.ravel(), scores.ravel(), unit=unit, category=category),)
        noun = "category"
    check = cutline.validate(*given, measure="recall_macro", subject_to="precision>=0.9", rng=0)
    assert check.rule.switched_off == {1, 2, 3, 4}
    assert f"in each {noun} that is not switched off" in str(check)
    for result in (check, cutline.evaluate(*given, rule=check.rule)):
        assert 0.1 < result["precision_macro"].low < result["precision_macro"].high <= 0.201


def test_corrected_counts_stay_in_range():
    for seed in range(12):
        rng = np.random.default_rng(seed)
        truth = rng.random((60, 6)) < 0.15
        unit, category = np.indices(truth.shape).reshape(2, -1)
        scores = rng.normal(6 * truth).ravel()
        found = cutline.Detections(truth.ravel(), scores, unit=unit, category=category)
        check = cutline.validate(found, "precision_macro", subject_to="recall>=0.8", rng=0)
        assert check["false_alarms_per_unit"].low >= 0
        assert int(re.search(r"(\d+)% of its flags", str(check))[1]) <= 100

        is_right = rng.random((30, 2)) < [0.8, 0.97]
        correct = {"small": is_right[:, 0], "large": is_right[:, 1]}
        stages = cutline.Stages(
            correct, {"small": rng.normal(is_right[:, 0])}, {"small": 1, "large": 10}
        )
        check = cutline.validate(
            stages, "accuracy", subject_to="cost<=9", by=np.arange(30) % 2, rng=0
        )
        assert check.estimate.high <= 1
        assert check["cost"].low >= 0


def test_a_refusal_does_not_ask_for_labels_that_would_not_help():
    rng = np.random.default_rng(0)
    truth = rng.random(300) < 0.2
    scores = rng.normal(0.5 * truth)
    truth[scores.argmax()] = True
    with pytest.raises(cutline.InfeasibleError, match="No number of rows") as refused:
        cutline.tune(truth, scores, "recall", subject_to="precision>=0.99")
    assert "Label more" not in str(refused.value)
