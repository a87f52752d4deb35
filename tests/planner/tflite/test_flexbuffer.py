import pytest
from flatbuffers import flexbuffers

from planner.tflite.flexbuffer import decode_map
from tests.planner.tflite.samples import mutations


def every_kind():
    builder = flexbuffers.Builder()
    with builder.Map():
        builder.Int("int", -70_000)
        builder.UInt("uint", 2**40)
        builder.Float("float", 0.1)
        builder.Bool("bool", True)
        builder.Null("null")
        builder.String("text", "naïve")
        builder.Blob("blob", b"\0\1")
        builder.IndirectInt("far", -5)
        builder.IndirectFloat("far_float", 1.5)
        builder.TypedVectorFromElements("ints", [1, -2, 300])
        builder.TypedVectorFromElements("bools", [True, False])
        builder.FixedTypedVectorFromElements("triple", [1.0, 2.0, 3.0])
        builder.VectorFromElements("mixed", [1, "a", {"b": []}])
    return bytes(builder.Finish())


def test_every_kind_of_value():
    assert decode_map(every_kind()) == {
        "int": -70_000,
        "uint": 2**40,
        "float": 0.1,
        "bool": True,
        "null": None,
        "text": "naïve",
        "blob": b"\0\1",
        "far": -5,
        "far_float": 1.5,
        "ints": (1, -2, 300),
        "bools": (True, False),
        "triple": (1.0, 2.0, 3.0),
        "mixed": (1, "a", {"b": ()}),
    }


@pytest.mark.parametrize("content", [b"", b"\1\0\0\0\2\0\0\0", bytes(flexbuffers.Dumps([1, 2])), b"\xff\x24\x01"])
def test_other_bytes_give_no_options(content):
    assert decode_map(content) == {}


def test_mutants_give_a_map():
    assert all(isinstance(decode_map(mutant), dict) for mutant in mutations(every_kind(), seed=2, count=3000))
