"""How a rule shows itself in a notebook."""

from collections.abc import Iterable
from html import escape
from itertools import islice
from typing import Any

from cutline.rules.record import Finding, merged

# A rule of thousands of labels would bury the notebook's other cells.
MAX_PARTS = 200


def as_html(
    words: str, parts: tuple[str, str, dict[Any, str]] | None, findings: Iterable[Finding]
) -> str:
    """Users' names are escaped, and the classes keep MathJax from reading dollar signs."""
    blocks = [f"<p><strong>{escape(words[0].upper() + words[1:])}</strong></p>"]
    if parts:
        kind, name, values = parts
        rows = [(kind, name), *islice(values.items(), MAX_PARTS)]
        rows += [("...", f"{len(values) - MAX_PARTS:,} more")] if len(values) > MAX_PARTS else []
        cells = (
            f"<tr><th>{escape(str(key))}</th><td>{escape(value)}</td></tr>" for key, value in rows
        )
        blocks.append(f"<table>{''.join(cells)}</table>")
    blocks += [f"<p>{escape(finding.message)}</p>" for finding in merged(findings)]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'
