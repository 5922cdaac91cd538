"""Finding a table's header among its first rows, and its columns by name."""

import re
from collections import Counter
from collections.abc import Sequence

from cutline.cli.files.text import MAX_COLUMNS
from cutline.errors import InputError
from cutline.messages import listed, quoted, suggestion

HEAD_ROWS = 200
_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?%?")

# These mean nothing else, so such a column is taken even if it is damaged.
SURE = {
    "label": (
        *("label", "labels", "y_true", "y_test", "true_label", "true_class", "truth"),
        *("ground_truth", "gold", "gold_label", "target"),
    ),
    "score": (
        *("score", "scores", "y_score", "y_prob", "y_proba", "y_pred_prob", "y_pred_proba"),
        *("prob", "proba", "probability", "pred_prob", "pred_proba", "predicted_probability"),
    ),
}
# These count only if the column's values fit: y may be a coordinate, and a prediction a class.
LIKELY = {
    "label": ("y", "class", "actual", "outcome", "observed", "obs"),
    "score": ("y_pred", "y_hat", "pred", "prediction", "predicted", "logit", "risk", "llr"),
}
EVERY_SURE_NAME = (*SURE["label"], *SURE["score"])


def folded(name: str) -> str:
    """A name without what people do not mean: letter case, spacing, and NumPy's leading "# "."""
    return " ".join(name.casefold().split()).removeprefix("# ")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def has_numbers(cells: Sequence[str]) -> bool:
    return any(map(is_number, cells))


def numbered_names(width: int) -> list[str]:
    """For a file with no header."""
    return [f"column {position}" for position in range(1, width + 1)]


def no_header_error(file: str) -> InputError:
    return InputError(
        f"{file} starts with numbers where names should be. If that line is data, add --no-header "
        "and give columns by position, as in --score 2. Or add a line that names the columns."
    )


def names_found(cells: Sequence[str], expected: Sequence[str]) -> int:
    return len({folded(cell) for cell in cells} & {folded(name) for name in expected})


def header_position(rows: Sequence[Sequence[str]], expected: Sequence[str]) -> int:
    """Which of some non-empty rows is the header. Those above it are a title."""
    width = Counter(map(len, rows)).most_common(1)[0][0]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    # A number such as --label 1 would be found in any row of data.
    words = [name for name in expected if not is_number(name)]
    found = [names_found(row, words) for row in rows]
    if max(found):
        return found.index(max(found))
    candidates = [i for i in range(len(rows)) if filled[i] >= min(width, 2)] or [0]
    full = next((i for i in candidates if len(rows[i]) == width), candidates[0])
    # If the first full row is data, the header is a ragged one above it, and reading will say so.
    return candidates[0] if has_numbers(rows[full]) else full


def column_labels(header: Sequence[str], file: str) -> list[str]:
    """Distinct names for a header's cells. A repeated name gets its position."""
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{file} has {len(header):,} columns; the limit is {MAX_COLUMNS:,}.")
    if all(map(is_number, header)):
        raise no_header_error(file)
    names = [cell.strip() or f"column {place}" for place, cell in enumerate(header, start=1)]
    repeated = {name for name, count in Counter(names).items() if count > 1}
    return [
        f"{name} (column {place})" if name in repeated else name
        for place, name in enumerate(names, start=1)
    ]


def as_headed(column: str) -> str:
    """A column's name, without the position that tells it from another of that name."""
    return re.sub(r" \(column \d+\)$", "", column)


def find_column(name: str, columns: Sequence[str], file: str) -> str:
    """The column that a user means: by its exact name, or else whatever its case and spacing."""
    if name in columns:
        return name
    matches = [column for column in columns if folded(as_headed(column)) == folded(name)]
    matches = matches or [column for column in columns if column == f"column {name}"]
    if not matches:
        raise InputError(f"{file} has no column {quoted(name)}. {suggestion(name, columns)}")
    if len(matches) > 1:
        raise InputError(
            f"{file} has more than one column called {quoted(name)}. Rename all but one, or say "
            f"which: {listed(matches, last='or')}."
        )
    return matches[0]


def plain_name(column: str) -> str:
    """Y True, y-true and result.y_true are all y_true."""
    return "_".join(re.findall(r"[^\W_]+", as_headed(column).casefold().rpartition(".")[2]))
