"""Builds HTML and SVG in which any string is text unless it was made here."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape

from planner.text import printable


class Markup(str):
    """Already escaped."""


def _escaped(value: object) -> str:
    if isinstance(value, Markup):
        return value
    if isinstance(value, float):
        return f"{value:.2f}".rstrip("0").rstrip(".")
    return escape(printable(str(value)))


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """`class_` is written as class and `data_tip` as data-tip. Children and attributes that are None are left out."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_escaped(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    content = "".join(_escaped(child) for child in children if child is not None)
    return Markup(f"<{name}{written}>{content}</{name}>")


def lines(*texts: str) -> Markup:
    """Several lines as one attribute's value."""
    return Markup("&#10;".join(_escaped(text) for text in texts if text))


def table(header: Sequence[str], rows: Iterable[Sequence[object]], numeric: Sequence[str], name: str) -> Markup:
    """`numeric` names the columns that align to the right."""
    styles = ["number" if title in numeric else None for title in header]

    def row(cell: str, values: Sequence[object]) -> Markup:
        shown = (f"{value:,}" if type(value) is int else value for value in values)
        return tag("tr", *(tag(cell, value, class_=style) for value, style in zip(shown, styles, strict=True)))

    body = tag("tbody", *(row("td", values) for values in rows))
    return tag("div", tag("table", tag("thead", row("th", header)), body, id=name), class_="scroll")
