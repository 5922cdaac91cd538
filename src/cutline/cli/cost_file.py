"""A cost matrix from a file."""

from cutline.cli.files.number_cells import numbers
from cutline.cli.flags import Format
from cutline.cli.label_files import key_text
from cutline.cli.selection import opened
from cutline.errors import InputError
from cutline.inputs.coding import label_key
from cutline.measures.costs import CostMatrix, cost_matrix
from cutline.messages import listed


def read_cost_matrix(file: str) -> CostMatrix:
    """The first column names the true classes, and each other column is for one chosen class."""
    with opened(file, Format(), []) as table:
        first, *chosen = table.columns
        columns = [key_text(table, first), *(numbers(table, name) for name in chosen)]
        rows = table.frame.select(each.alias(str(key)) for key, each in enumerate(columns))
        lines = rows.collect().rows()
    spelt = {label_key(true): true for true, *_ in lines}
    if len(spelt) < len(lines) or sorted(spelt) != sorted(map(label_key, chosen)):
        raise InputError(
            f"{file} has lines for {listed(line[0] for line in lines)}, and columns for "
            f"{listed(chosen)}. Give each class one line and one column."
        )
    names = [spelt[label_key(name)] for name in chosen]
    costs = {true: dict(zip(names, amounts, strict=True)) for true, *amounts in lines}
    return cost_matrix(costs, rows="true")
