"""Rankings and their judgments: TREC's runs and qrels, or any two tables of that kind.

As in trec_eval with -c, a relevant document that was not retrieved is a miss, one that was not
judged is not relevant, and a query with no judgments is left out.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cutline.data.cautions import Caution
from cutline.data.formats.files import FilePath, not_read, read_text, refuse_by_name
from cutline.data.formats.matching import Lines, Source
from cutline.errors import InputError
from cutline.messages import counted, listed, quoted

if TYPE_CHECKING:
    import polars as pl

RUN = "query", "Q0", "document", "rank", "score", "tag"
QRELS = "query", "iteration", "document", "grade"
BEIR_QRELS = "query", "document", "grade"
BEIR_HEADER = ["query-id", "corpus-id", "score"]
KEY = ["query", "document"]


def _words(path: Path) -> "pl.DataFrame":
    """Each line's words and its number, but for blank lines and comments."""
    import polars as pl

    text, _ = read_text(path)
    if text.lstrip()[:1] in ("{", "["):
        raise not_read(path, "JSON", "Write a line for each query and document, as TREC does.")
    lines = pl.DataFrame({"words": pl.Series(text.splitlines(), dtype=pl.String)})
    words = lines.with_row_index("line", offset=1).with_columns(
        pl.col("words").str.extract_all(r"\S+")
    )
    return words.filter(~pl.col("words").list.first().str.starts_with("#"))


def _table(path: Path, words: "pl.DataFrame", names: Sequence[str], number: str) -> "pl.DataFrame":
    import polars as pl

    fields = {name: pl.col("words").list.get(at, null_on_oob=True) for at, name in enumerate(names)}
    fields[number] = fields[number].cast(pl.Float64, strict=False)
    is_sound = (pl.col("words").list.len() == len(names)) & fields[number].is_finite()
    if (wrong := words.filter(~is_sound.fill_null(False))).height:
        refuse_by_name(path)
        line, found = wrong.row(0)
        remedy = "Correct it, and check that the run and the qrels are not swapped."
        if names == RUN and len(found) == 3:
            remedy = "MS MARCO's runs have ranks and no scores. Export the run in TREC's format."
        raise InputError(
            f"Line {line:,} of {path} is {quoted(' '.join(found))}, where TREC's has "
            f"{listed(names)}, with a number as the {number}. {remedy}"
        )
    return words.select("line", **{name: fields[name] for name in (*KEY, number)})


def read_run(path: Path) -> "pl.DataFrame":
    """Each ``line``'s ``query``, ``document`` and ``score``."""
    return _table(path, _words(path), RUN, "score")


def read_qrels(path: Path) -> "pl.DataFrame":
    words = _words(path)
    if words.height and words["words"][0].to_list() == BEIR_HEADER:
        return _table(path, words[1:], BEIR_QRELS, "grade")
    return _table(path, words, QRELS, "grade")


def match_trec(qrels: FilePath, run: FilePath) -> Lines:
    judgments, ranking = read_qrels(Path(qrels)), read_run(Path(run))
    both, caution = judged(ranking.drop("line"), judgments.drop("line"), str(run), str(qrels))
    n_missed = both.filter(both["score"].is_null() & (both["grade"] >= 1)).height
    missed = f" {counted(n_missed, 'document')} of grade 1 or more were not retrieved."
    cautions = (caution._replace(message=caution.message + missed),)
    roles = {"y_true": "grade", "y_score": "score", "unit": "query"}
    columns = {role: both[name].to_numpy() for role, name in roles.items()}
    return Lines(columns, Source("trec", "query", cautions, positive=">=1", has_unjudged=True))


def judged(
    ranking: "pl.DataFrame", judgments: "pl.DataFrame", run: str, qrels: str
) -> tuple["pl.DataFrame", Caution]:
    """Join results to judgments by `KEY`, with a null ``grade`` where there is no judgment.

    Queries with no judgments are left out. The caution counts what did not match.
    """
    import polars as pl

    judgments = judgments.unique([*KEY, "grade"], maintain_order=True)
    for table, title, fault in ((ranking, run, "twice"), (judgments, qrels, "with two grades")):
        if (repeated := table.filter(pl.len().over(KEY) > 1)).height:
            query, document = map(quoted, repeated.select(KEY).row(0))
            raise InputError(f"{title} has {document} {fault} for {query}. Keep one line for it.")
    asked, answered = (table["query"].unique(maintain_order=True) for table in (judgments, ranking))
    kept = ranking.filter(pl.col("query").is_in(asked.implode()))
    both = kept.join(judgments, on=KEY, how="full", coalesce=True, maintain_order="left_right")
    n_unjudged = both["grade"].null_count()
    if n_unjudged == kept.height:
        examples = (
            listed(map(" ".join, lines.select(KEY).head(2).rows()))
            for lines in (ranking, judgments)
        )
        raise InputError(
            "No line of {} is judged in {}: one has {}, and the other {}. ".format(
                run, qrels, *examples
            )
            + "Give the judgments of these queries, with the same ids."
        )
    n_shared = kept["query"].n_unique()
    notes = [
        f"{n_unjudged:,} of {counted(kept.height, 'result')} are unjudged, and count as not "
        "relevant. A relevant one that was not retrieved is a miss."
    ]
    if left_out := len(answered) - n_shared:
        notes.append(f"Left out {counted(left_out, 'query')} with no judgments.")
    if unanswered := len(asked) - n_shared:
        notes.append(
            f"{run} has nothing for {counted(unanswered, 'judged query')}. If it was not asked "
            "about those, remove their judgments."
        )
    return both, Caution("read_as", " ".join(notes), grave=unanswered > n_shared)
