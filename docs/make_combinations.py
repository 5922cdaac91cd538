"""Write docs/combinations.md, by trying each option on each kind of rule.

Run it from the project's root: python -m docs.make_combinations
"""

import re
import warnings
from pathlib import Path

from tests.combinations import OPTIONS, not_offered, outcome

KINDS = {
    "binary": "One score",
    "several": "`combine`",
    "priced": "Costs by row",
    "bands": "`triage`",
    "multiclass": "Classes",
    "otherwise": "`otherwise`",
    "ordered": "Grades",
    "labels macro dense": "Labels",
    "labels macro long": "Long table",
    "detections": "Detections",
    "masks": "Masks",
    "cascade": "Cascade",
    "events": "Events",
    "accumulator": "Accumulator",
    "accumulators": "The same, of labels",
    "plan": "Plan",
    "partial": "Partial labels",
    "budget": "`budget`",
}
TITLES = {
    "smooth": "The default method",
    "prior": '`method="prior"`',
    "gap": "A limit on a gap",
    "shared": "`per_label=False`",
}
# With a guarantee, for which they matter most.
BESIDE = {"groups": ("guarantee",)}
INTRODUCTION = """# What combines

An option means the same for every kind of rule. This table is made by trying each option on each
kind. A number is a refusal, for the reason under that number, which is also what the error says. A
dash is no argument of `budget`. `groups` is tried with a guarantee, and labels with `f1_macro`.

`evaluate` takes `by`, `joint`, gaps and requirements for every kind that has rows or units, even
where tuning does not.
"""


def reason_in(error):
    """Without the option and the kind, which the table has, and without the remedy."""
    cause = re.sub(r"^.* does not apply to [^:]*: ", "", str(error)).split(". ")[0].rstrip(".")
    return f"{cause[0].upper()}{cause[1:]}."


def page():
    reasons = {}
    lines = [["", *KINDS.values()], ["---"] * (len(KINDS) + 1)]
    for name in OPTIONS:
        cells = []
        for task in KINDS:
            function = "validate" if name in ("time", "cv") else "tune"
            if name in not_offered(function, task):
                cells.append("-")
                continue
            with warnings.catch_warnings(action="ignore"):
                result = outcome(function, task, *BESIDE.get(name, ()), name)
                if isinstance(outcome(function, task, *BESIDE.get(name, ())), ValueError):
                    result = outcome(function, task, name)
            is_refused = isinstance(result, ValueError)
            number = is_refused and reasons.setdefault(reason_in(result), len(reasons) + 1)
            cells.append(str(number or "yes"))
        lines.append([TITLES.get(name, f"`{name}`"), *cells])
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    numbered = "\n".join(f"{number}. {reason}" for reason, number in reasons.items())
    return f"{INTRODUCTION}\n{table}\n\n## Why not\n\n{numbered}\n"


if __name__ == "__main__":
    Path(__file__).with_name("combinations.md").write_text(page(), "utf-8")
