"""Reads label files, with or without leading numbers, and lines them up with a model's classes."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from planner.errors import InputError

_NUMBERED = re.compile(r"""["']?([0-9]{1,9})["']?(?:\s*([:,;=|)]|\.(?![0-9])|\s-\s)\s*|\s+)(\S.*)""")
_BACKGROUND = re.compile(r"[_\W]*+(background|bg|dummy|none|unlabeled)?[_\W]*", re.IGNORECASE)


class Labels(NamedTuple):
    names: dict[int, str]  # by class
    remark: str = ""  # says how the file was shifted to line up, if it was


def parse_labels(text: str, source: str, classes: int | None) -> Labels:
    """`classes` is how many the model has, if known. It settles what the file alone leaves open."""
    lines = [line.strip() for line in text.split("\n")]
    filled = [line for line in lines if line]
    if not filled:
        raise InputError(f"{source} holds no labels")
    numbered = _numbered(filled, source)
    if numbered and (labels := _line_up_numbered(numbered, classes)):
        return labels
    # A blank line is either spacing, or holds the place of a class that has no name.
    spaced = [line.strip() for line in text.rstrip().split("\n")]
    readings = [filled] if classes and spaced == filled else [spaced, filled]
    for names in readings:
        if classes is None or len(names) == classes:
            return Labels(dict(enumerate(map(_unquoted, names))))
    if not numbered and classes and (labels := _line_up_background(list(map(_unquoted, filled)), classes)):
        return labels
    found = f"numbers its labels up to {max(numbered)}" if numbered else f"has {len(filled):,} labels"
    raise InputError(
        f"{source} {found}, but the model has {classes:,} classes. "
        "Give one label a line for each class, or start each line with its class's number"
    )


def _numbered(lines: Sequence[str], source: str) -> dict[int, str] | None:
    """None for plain labels, which may start with a number too, as "30 km/h" does."""
    if lines[0].startswith("{") and lines[-1].endswith("}") and len(lines) > 2:  # a dict, with an entry a line
        lines = [line.strip() for line in "\n".join(lines)[1:-1].strip().split("\n")]
    matches = [_NUMBERED.fullmatch(line) for line in lines]
    has_header = len(matches) > 2 and not matches[0] and matches[1] is not None and int(matches[1][1]) == 0
    found = [match for match in matches[has_header:] if match]
    if len(found) != len(lines) - has_header or min(int(match[1]) for match in found) > 1:
        return None
    names: dict[int, str] = {}
    for match in found:
        number, separator, name = match.groups()
        if int(number) in names:
            raise InputError(f"{source} gives the number {int(number)} to two labels")
        if has_header and separator in (",", ";") and len(name) < csv.field_size_limit():
            name = next(csv.reader([name], delimiter=separator))[-1]  # a table, whose last column is the name
        names[int(number)] = _unquoted(name.strip())
    return names


def _unquoted(name: str) -> str:
    match = re.fullmatch(r"""(["'])(.*)\1,?""", name)
    return match[2] if match else name


def _line_up_numbered(names: dict[int, str], classes: int | None) -> Labels | None:
    if classes is None or max(names) < classes:
        return Labels(names)
    if max(names) == classes and (0 not in names or _BACKGROUND.fullmatch(names[0])):
        shifted = {number - 1: name for number, name in names.items() if number}
        return Labels(shifted, "the labels count from 1, so class 0 is label 1")
    return None


def _line_up_background(names: Sequence[str], classes: int) -> Labels | None:
    """Models and label lists differ on whether the background is a class."""
    starts_with_background = _BACKGROUND.fullmatch(names[0])
    if len(names) == classes + 1 and starts_with_background:
        return Labels(dict(enumerate(names[1:])), f"the model has no class for the first label, {names[0]}")
    # With few classes, a missing label is likelier than ImageNet's or COCO's extra class.
    if len(names) == classes - 1 and len(names) >= 20 and not starts_with_background:
        return Labels(
            dict(enumerate(["background", *names])), "there is one label too few, so class 0 is taken as background"
        )
    return None
