"""What a rule with a way out has to show: how much it answers, and at what risk."""

import numpy as np

from cutline.inference.by_label import AnswerOutcomes
from cutline.inference.ranking import ranking_measures
from cutline.measures import CATALOGUE
from cutline.measures.catalogue import COVERAGE, RISK
from cutline.messages import format_share, format_value, quoted
from cutline.report.summary import Chart, Display, Mark, Scale
from cutline.tally.disclosure import MIN_GROUP_ROWS
from cutline.tally.tally import Tally

N_POINTS = 100


def about_answers(outcomes: AnswerOutcomes, by_top_score: Tally) -> Display:
    """In the tally, a positive is a row whose top class is right."""
    coverage, risk = (outcomes.value(measure, "skip") for measure in (COVERAGE, RISK))
    way_out = quoted(outcomes.classes[outcomes.way_out])
    every = by_top_score.counts.at(-1)
    sentences = [f"It gives every one of these rows {way_out}."]
    if coverage:
        sentences = [
            f"It answers {format_share(coverage)} of these rows, with {format_share(risk)} of "
            f"those answers wrong. Were all answered, {format_share(every.fp / every.total)} "
            "would be."
        ]
    if outcomes.is_a_class:
        of_way_out = outcomes.of_label(outcomes.way_out)
        recall, precision = (of_way_out.estimate(CATALOGUE[n], 0) for n in ("recall", "precision"))
        sentences.append(f"On them, {way_out} has recall of {recall} and precision of {precision}.")
    return Display(sentences, pictures=[_risk_against_coverage(by_top_score, coverage, risk)])


def _risk_against_coverage(tally: Tally, coverage: float, risk: float) -> Chart:
    """Points lie ten rows apart or more, so that the page gives away no row's label."""
    reached = np.r_[0, tally.rows.sum(axis=0).cumsum()]
    n_points = int(np.clip(reached[-1] // MIN_GROUP_ROWS, 1, N_POINTS))
    cuts = np.unique(reached.searchsorted(np.linspace(0, reached[-1], n_points + 1)[1:]))
    counts = tally.counts.at(cuts)
    marks = [
        Mark("line", COVERAGE(counts), RISK(counts), "main", "one threshold for all classes"),
        Mark("dots", [coverage], [risk], "second large", "this rule"),
    ]
    area = format_value(float(ranking_measures(tally.weight[:, None])["aurc"][0]))
    return Chart(
        "Risk against coverage",
        f"The nearer the bottom right corner, the better. The area under the line is {area}.",
        Scale("share of rows answered", 0, 1, is_share=True),
        Scale.holding("share of answers wrong", 0, 1.05 * RISK(counts), risk, is_share=True),
        marks,
    )
