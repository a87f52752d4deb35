"""Our schema table against the code that LiteRT generates from the schema itself."""

import re

import pytest
from ai_edge_litert import schema_py_generated as generated

from planner.graph import Graph, Model, Operator
from planner.tflite import read_model, schema, write_model
from tests.planner.tflite.samples import unpack

UNIONS = {3: generated.BuiltinOptions, 11: generated.BuiltinOptions2}
KINDS = [kind for kind in schema.OPERATORS if schema.options_layout(kind)]


def members(enum):
    """LiteRT may be newer than the table; its additions come last."""
    by_code = {code: name for name, code in vars(enum).items() if not name.startswith("_")}
    return tuple(by_code[code] for code in range(len(by_code)))


def snake_case(tree):
    return {re.sub("([A-Z])", r"_\1", name).lower(): value for name, value in vars(tree).items()}


def test_names_have_their_codes():
    assert members(generated.BuiltinOperator)[: len(schema.OPERATORS)] == schema.OPERATORS
    assert members(generated.TensorType)[: len(schema.TYPES)] == tuple(map(str.upper, schema.TYPES))


def test_every_table_with_fields_belongs_to_an_operator():
    ours = {(layout.code_slot, layout.code) for layout in map(schema.options_layout, KINDS)}
    for slot, union in UNIONS.items():
        for code, name in enumerate(members(union)[1:], 1):
            assert ((slot, code) in ours) == bool(vars(getattr(generated, name + "T")())), name


def test_enums_are_the_schemas():
    classes = [cls for cls in vars(generated).values() if isinstance(cls, type) and "Init" not in vars(cls)]
    enums = {members(cls) for cls in classes if 0 in vars(cls).values()}
    for kind in KINDS:
        for field in schema.options_layout(kind).fields:
            assert field.names in {*enums, schema.TYPES, ()}, field


def sample(field):
    """Differs from slot to slot, and needs the whole width of its type."""
    if field.form in ("str", "bytes"):
        return field.name if field.form == "str" else field.name.encode()
    if "subgraph" in field.name:
        value = 1 + field.slot % 2
    elif field.names:
        value = len(field.names) - 1
    else:
        values = {"?": not field.default, "f": field.slot + 0.5, "q": 2**40 + field.slot, "b": 1 + field.slot}
        value = values.get(field.form[-1], 2**20 + field.slot)
    return (value, value) if field.form[0] == "*" else value


def named(field, value):
    if not field.names:
        return value
    return tuple(field.names[item] for item in value) if isinstance(value, tuple) else field.names[value]


@pytest.mark.parametrize("kind", KINDS)
def test_options_have_the_schemas_slots_types_and_defaults(kind):
    fields = schema.options_layout(kind).fields
    stored = {field.name: sample(field) for field in fields}
    options = {field.name: named(field, stored[field.name]) for field in fields}
    empty = Graph((), (), (), ())
    content = write_model(Model((Graph((), (Operator(kind, (), (), options),), (), ()), empty, empty)))
    assert read_model(content).graphs[0].operators[0].options == options

    op = unpack(content).subgraphs[0].operators[0]
    theirs = op.builtinOptions or op.builtinOptions2
    assert {name: tuple(v) if hasattr(v, "__len__") else v for name, v in snake_case(theirs).items()} == {
        name: tuple(v.encode() if isinstance(v, str) else v) if hasattr(v, "__len__") else v
        for name, v in stored.items()
    }
    assert {field.name: field.default or 0 for field in fields} == {
        name: value or 0 for name, value in snake_case(type(theirs)()).items()
    }
