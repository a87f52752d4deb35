"""The answer of `edgert run` as people read it, from the same document that --json prints."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from edgert.cli.output import print_table, say
from planner.graph import Array, describe

Document = Mapping[str, Any]


def print_result(result: Document, threshold: float) -> None:
    files, preprocessing = result["files"], result["preprocessing"]
    for number, steps in enumerate(preprocessing):
        say(f"{files[min(number, len(files) - 1)]}: {', '.join(steps)}")
    if "boxes" in result:
        _print_boxes(result["boxes"], threshold)
        return
    for output in result["outputs"]:
        title = f"  {output['name']} {describe(output['type'], output['shape'])}"
        if "top" in output or "classes" in output:
            if len(result["outputs"]) > 1:
                say(title)
            _print_classes(output.get("top") or output.get("classes") or [])
        elif "values" in output:
            _print_values(title, np.asarray(output["values"]))
        else:
            say(f"{title}: " + ", ".join(f"{key} {_number(output[key])}" for key in ("min", "max", "mean")))


def _print_values(title: str, values: Array) -> None:
    """A line for each row of the last axis."""
    rows = values.reshape(-1, values.shape[-1]) if values.ndim > 1 and values.size else values.reshape(1, -1)
    if 1 in rows.shape:
        say(f"{title}: {' '.join(map(_number, rows.reshape(-1).tolist()))}")
    else:
        say(title)
        print_table([list(map(_number, row)) for row in rows.tolist()], align=">" * rows.shape[1], indent=4)


def _number(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, float | np.floating) else str(value)


def _print_classes(entries: Sequence[Document]) -> None:
    forms = {"row": "{}", "score": "{:.3f}", "share": "{:.1%}", "stored": "{}", "class": "{}", "label": "{}"}
    keys = [key for key in forms if any(entry.get(key) is not None for entry in entries)]
    rows = [["" if entry[key] is None else forms[key].format(entry[key]) for key in keys] for entry in entries]
    print_table(rows, keys, align="".join("<" if key == "label" else ">" for key in keys), indent=2)


def _print_boxes(boxes: Sequence[Document], threshold: float) -> None:
    if not boxes:
        say(f"  no box scores {threshold:g} or more; see --threshold")
        return
    rows = [(f"{box['score']:.2f}", *map(str, box["box"]), str(box["class"]), box["label"]) for box in boxes]
    print_table(rows, ("score", "left", "top", "right", "bottom", "class", "label"), align=">>>>>>", indent=2)
