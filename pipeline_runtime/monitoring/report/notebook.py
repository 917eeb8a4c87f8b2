"""Small tables that results show in a notebook."""

import html
from collections.abc import Mapping


def measured(metrics: Mapping[str, float | None] | None) -> str:
    known = {name: value for name, value in (metrics or {}).items() if value is not None}
    return ", ".join(f"{n} {v:,.0f}" if v >= 1000 else f"{n} {v:.4f}" for n, v in known.items())


def facts_table(title: str, facts: Mapping[str, str | None]) -> str:
    """Empty facts are left out."""
    style = 'style="text-align: left; vertical-align: top; white-space: pre-wrap"'
    rows = "".join(
        f"<tr><th {style}>{html.escape(name)}</th><td {style}>{html.escape(text)}</td></tr>"
        for name, text in facts.items()
        if text
    )
    return f"<p><strong>{html.escape(title)}</strong></p><table>{rows}</table>"
