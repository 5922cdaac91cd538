"""One HTML file that needs no network."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from cutline.display.blocks import Summary
from cutline.display.charts import Picture
from cutline.display.explorer import Explorer
from cutline.messages import Message, Option, Wording
from cutline.rules import Finding
from cutline.rules.record import merged

GLOSSARY = {
    "Precision": "the share of flags that are right.",
    "Recall": "the share of positives that are flagged.",
    "Sensitivity": "the share of positives that are flagged.",
    "Specificity": "the share of negatives that are not flagged.",
    "NPV": "the share of unflagged rows that are negative.",
    "Prevalence": "the share of rows that are positive.",
    "F1": "a balance of precision and recall, from 0 to 1.",
    "Macro": "a mean over the labels or classes, in which rare ones count as much as common ones.",
    "Micro": "with all decisions counted together, so that common labels count most.",
    "Samples": "a mean over the rows.",
    "Kappa": "agreement with the truth beyond chance, where 1 is perfect.",
    "ROC AUC": "the chance that a positive is ranked before a negative, whatever the threshold.",
    "Interval": "the range that chance allows, given the number of rows.",
}


@dataclass(frozen=True)
class Provenance:
    """What the data is called, and the command or the call that made the result."""

    data: str | None
    command: str


def page(
    summary: Summary, explorers: Sequence[Explorer], pictures: Sequence[Picture], source: Provenance
) -> str:
    findings = [replace(each, message=_without_code(each)) for each in merged(summary.findings)]
    cells = (
        cell for grid in summary.grids for row in (grid.header, *grid.rows[:20]) for cell in row
    )
    names = (name for explorer in explorers for name in explorer.names)
    text = " ".join([*summary.sentences, *cells, *names])
    return render(
        "report.html",
        summary=replace(summary, findings=findings),
        explorers=explorers,
        pictures=pictures,
        source=source,
        today=date.today().isoformat(),
        glossary={
            term: meaning
            for term, meaning in GLOSSARY.items()
            if re.search(rf"\b{term}\b", text, re.I)
        },
    )


def _without_code(finding: Finding) -> str:
    """A reader of the page types nothing, so options are put in words."""

    def in_words(option: Option) -> str:
        setting = f"the setting \u201c{option.name.replace('_', ' ')}"
        has_value = option.value not in (None, True, ...)
        return f"{setting}: {option.value}\u201d" if has_value else f"{setting}\u201d"

    worded = Message(finding.worded or finding.message).with_each(Wording, lambda each: each.python)
    return str(worded.with_each(Option, in_words))


def render(template: str, **values: object) -> str:
    """Fill a template. Everything is escaped unless it is marked as safe."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cutline.display"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(**values)
