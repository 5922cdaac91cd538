"""Flagging by probability times amount."""

import numpy as np
import pytest

import cutline
from tests.samples import gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")

PRICE = cutline.cost(fp=5, fn="amount")


def payments(rows, seed):
    truth, scores = gaussian(rows, 0.03, seed=seed)
    return {
        "y": truth,
        "p": scores,
        "amount": np.random.default_rng(seed + 50).lognormal(3.5, 1.2, rows),
    }


PAST, NEW = payments(6000, 0), payments(60_000, 1)


def cost_of(flags):
    return np.where(NEW["y"], ~flags * NEW["amount"], 5 * flags).mean()


@pytest.mark.parametrize(
    ("scale", "direction"),
    [(lambda p: p, "higher"), (lambda p: p**4, "higher"), (lambda p: -100 * np.log(p), "lower")],
)
def test_on_any_scale_it_does_about_as_well_as_the_true_probabilities(scale, direction):
    options = {"direction": direction, "data": PAST}
    rule = cutline.tune("y", scale(PAST["p"]), PRICE, per_row=True, **options)
    plain = cutline.tune("y", scale(PAST["p"]), PRICE, **options)
    found = cost_of(rule.predict(scale(NEW["p"]), data=NEW))
    assert found < 1.03 * cost_of(cutline.decide("p", PRICE, data=NEW))
    assert found < 0.9 * cost_of(plain.predict(scale(NEW["p"])))
    assert cutline.evaluate("y", scale(NEW["p"]), rule, direction=direction, data=NEW)[
        PRICE.name
    ].value == pytest.approx(found)


@pytest.mark.parametrize("method", ["exact", "smooth"])
def test_a_budget_goes_to_the_greatest_savings(method):
    options = {"subject_to": "flag_rate<=1%", "method": method, "data": PAST}
    rule = cutline.tune("y", "p", PRICE, per_row=True, **options)
    assert rule.threshold > 0
    assert rule.predict("p", data=PAST).sum() == rule.counts.flagged <= 60
    plain = cutline.tune("y", "p", PRICE, **options)
    assert cost_of(rule.predict("p", data=NEW)) < 0.9 * cost_of(plain.predict("p", data=NEW))


def test_a_cap_keeps_the_greatest_savings():
    rule = cutline.CostRule(knots=(0, 1), probabilities=(0, 1), fp=5, fn="amount")
    rows = {"p": [0.9, 0.2, 0.5], "amount": [10, 900, 100]}
    assert rule.predict("p", data=rows, max_flagged=2).tolist() == [False, True, True]


def test_it_is_for_the_prevalence_that_it_is_told():
    kept = PAST["y"] | (np.arange(6000) % 10 == 0)
    rebalanced = {name: values[kept] for name, values in PAST.items()}
    rules = (
        cutline.tune("y", "p", PRICE, per_row=True, data=rebalanced, prevalence=share)
        for share in (0.03, None)
    )
    told, untold = (cost_of(rule.predict("p", data=NEW)) for rule in rules)
    assert told < 1.05 * cost_of(cutline.decide("p", PRICE, data=NEW)) < untold


def test_costs_that_came_as_an_array_are_asked_for_by_name():
    price = cutline.cost(fp=5, fn=PAST["amount"])
    rule = cutline.tune(PAST["y"], PAST["p"], price, per_row=True)
    with pytest.raises(cutline.InputError, match=r'data=\{"fn": amounts\}'):
        rule.predict(PAST["p"])
    assert rule.predict(PAST["p"], data={"fn": PAST["amount"]}).sum() == rule.counts.flagged
    assert cutline.evaluate(PAST["y"], PAST["p"], rule, measure=price).counts.tp == rule.counts.tp


@pytest.mark.parametrize(("amount", "reason"), [(np.nan, "missing cost"), (-1, "negative value")])
def test_a_bad_amount_has_no_decision(amount, reason):
    rule = cutline.tune("y", "p", PRICE, per_row=True, data=PAST)
    with pytest.raises(cutline.InputError, match=reason):
        rule.predict([0.5], data={"amount": [amount]})


def test_a_cost_that_gives_the_label_away_is_refused():
    losses = PAST | {"amount": PAST["amount"] * PAST["y"]}
    with pytest.raises(cutline.InputError, match="could read the label"):
        cutline.tune("y", "p", PRICE, per_row=True, data=losses)
    assert (
        cutline.tune("y", "p", PRICE, data=losses).value
        < cutline.evaluate("y", "p", 1.0, measure=PRICE, data=losses)[PRICE].value
    )
