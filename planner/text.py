"""Makes text from a file safe to show on a terminal."""

from __future__ import annotations


def printable(text: str) -> str:
    """Escapes what a terminal would obey or hide: control, bidirectional and other invisible characters."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def quoted(value: object, limit: int = 80) -> str:
    """A value as an error message cites it: printable, in quotes, and cut short if it is long."""
    text = str(value)
    return f"'{printable(text[:limit])}{'...' if len(text) > limit else ''}'"
