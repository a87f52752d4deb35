"""Decodes and checks a file's operators and their options."""

from __future__ import annotations

from typing import Any

from planner.capabilities import COPY, TRANSFER
from planner.errors import ModelError, UnsupportedError
from planner.graph import ABSENT, Operator
from planner.text import quoted
from planner.tflite.flatbuffer import Table
from planner.tflite.schema import OPERATOR_CODES, OPERATORS, UNKNOWN_OPERATOR, Field, options_layout
from planner.tflite.tensors import outside_span
from planner.values import NamedTuple


class OperatorCode(NamedTuple):
    kind: str
    custom: bool
    version: int


def read_operator_code(table: Table) -> OperatorCode:
    # Old files have only the one-byte field; new ones saturate it.
    code = max(table.scalar(0, "b"), table.scalar(3, "i"))
    version = table.scalar(2, "i", 1)
    if code != OPERATOR_CODES["CUSTOM"]:
        return OperatorCode(
            OPERATORS[code] if 0 <= code < len(OPERATORS) else f"{UNKNOWN_OPERATOR}{code}", False, version
        )
    return OperatorCode(table.text(1), True, version)


def tensor_indices(table: Table, slot: int, tensor_count: int, lowest: int = 0) -> tuple[int, ...]:
    indices = table.numbers(slot)
    for index in indices:
        if not lowest <= index < tensor_count:
            raise ModelError(f"refers to tensor {index}, but its subgraph has {tensor_count}")
    return indices


def read_operator(table: Table, identity: str, codes: list[OperatorCode], tensor_count: int) -> Operator:
    """Errors continue "operator 3 ..."."""
    index = table.scalar(0, "I")
    if index >= len(codes):
        raise ModelError(f"refers to operator code {index}, but the file has {len(codes)}")
    kind, custom, version = codes[index]
    custom_options = None
    if custom:
        from planner.tflite.flexbuffer import decode_map

        _check_custom_name(kind)
        custom_options = table.raw(5) or _large_custom_options(table)
        options = decode_map(custom_options)
    else:
        options = _read_options(table, kind)
    return Operator(
        kind,
        tensor_indices(table, 1, tensor_count, ABSENT),
        tensor_indices(table, 2, tensor_count),
        options,
        identity,
        tensor_indices(table, 8, tensor_count),
        custom_options,
        version,
    )


def _check_custom_name(kind: str) -> None:
    # Kinds go into messages and tables as they are, and select an operator's rules.
    if not kind or len(kind) > 256 or not kind.isprintable():
        raise ModelError(f"is a custom operator with the unusable name {quoted(kind)}")
    if kind in OPERATOR_CODES or kind in (COPY, TRANSFER):
        raise UnsupportedError(f"is a custom operator with the reserved name {kind}. Give it a name of its own")


def _large_custom_options(table: Table) -> bytes:
    start, size = outside_span(table, 9)
    table.file.charge(size)
    return bytes(table.file.content[start : start + size])


def _read_options(operator: Table, kind: str) -> dict[str, Any]:
    layout = options_layout(kind)
    if layout is None:
        return {}
    # TFLite treats a table of another type as no table.
    table = operator.table(layout.table_slot) if operator.scalar(layout.code_slot, "B") == layout.code else None
    options = {}
    for field in layout.fields:
        value = field.default if table is None else _read_field(table, field)
        if field.names:
            value = tuple(_member(field, item) for item in value) if field.form[0] == "*" else _member(field, value)
        options[field.name] = value
    return options


def _read_field(table: Table, field: Field) -> Any:
    if len(field.form) == 1:
        return table.scalar(field.slot, field.form, field.default)
    if field.form[0] == "*":
        return table.numbers(field.slot, field.form[1])
    return table.text(field.slot) if field.form == "str" else table.raw(field.slot)


def _member(field: Field, number: int) -> str:
    if not 0 <= number < len(field.names):
        raise ModelError(f"has the unknown value {number} for its option {field.name}")
    return field.names[number]


def called_subgraphs(op: Operator) -> list[int]:
    if op.custom_options is not None:
        return []
    called = [value for name, value in op.options.items() if name.endswith(("subgraph_index", "subgraph"))]
    return [*called, *op.options.get("branch_subgraph_indices", ())]
