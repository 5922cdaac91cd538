"""Handing fit's extra arguments to the model and the splitter, with metadata routing on or off."""

from dataclasses import dataclass, field
from typing import Any

from sklearn import get_config
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import has_fit_parameter

from cutline.rules import Finding


@dataclass(frozen=True)
class Routed:
    """Who gets what."""

    model: dict[str, Any]
    splitter: dict[str, Any]
    findings: list[Finding] = field(default_factory=list)


def route(owner: Any, model: Any, weights: Any, params: dict[str, Any]) -> Routed:
    """Without routing, ``groups`` goes to the splitter and the rest to the model."""
    if get_config()["enable_metadata_routing"]:
        given = params if weights is None else params | {"sample_weight": weights}
        routed = process_routing(owner, "fit", **given)
        return Routed(dict(routed["estimator"]["fit"]), dict(routed["splitter"]["split"]))
    for_model = {name: value for name, value in params.items() if name != "groups"}
    for_splitter = {name: value for name, value in params.items() if name == "groups"}
    if weights is None or isinstance(model, FrozenEstimator):
        return Routed(for_model, for_splitter)
    if argument := _weight_argument(model):
        return Routed({argument: weights} | for_model, for_splitter)
    message = f"{type(model).__name__} takes no sample_weight, so only the threshold uses it."
    return Routed(for_model, for_splitter, [Finding("unweighted_model", message, grave=True)])


def _weight_argument(model: Any) -> str | None:
    if isinstance(model, Pipeline):
        # A sampler changes the rows, which their weights would no longer fit.
        if any(hasattr(step, "fit_resample") for _, step in model.steps):
            return None
        name, last_step = model.steps[-1]
        inner = _weight_argument(last_step)
        return inner and f"{name}__{inner}"
    if has_fit_parameter(model, "sample_weight"):
        return "sample_weight"
    # Voting and stacking hand it to each of their members.
    if members := [member for _, member in getattr(model, "estimators", ()) if member != "drop"]:
        takes_it = all(_weight_argument(member) == "sample_weight" for member in members)
        return "sample_weight" if takes_it else None
    # Searches and other wrappers hand their keyword arguments on to the model inside.
    passes_on = any(has_fit_parameter(model, name) for name in ("params", "fit_params"))
    return _weight_argument(model.estimator) if passes_on and hasattr(model, "estimator") else None
