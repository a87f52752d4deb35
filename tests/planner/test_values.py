"""The planner's values behave as the standard library's do."""

import copy
import dataclasses
import pickle
import typing

import pytest

from planner.values import NamedTuple, Value, replace


class Span(NamedTuple):
    start: int
    stop: int = 9

    @property
    def length(self):
        return self.stop - self.start


class Box(Value):
    name: str
    size: int = 1


def test_a_named_tuple_is_as_the_standard_one():
    standard = typing.NamedTuple("Span", [("start", int), ("stop", int)])(2, 9)
    span = Span(start=2)
    assert (span, repr(span), hash(span), span._asdict()) == (
        standard,
        repr(standard),
        hash(standard),
        standard._asdict(),
    )
    assert (span.stop, span.length, span._replace(stop=3), Span._make([1, 2])) == (9, 7, (2, 3), (1, 2))
    assert (Span._fields, Span._field_defaults) == (("start", "stop"), {"stop": 9})
    for twin in (pickle.loads(pickle.dumps(span)), copy.deepcopy(span)):
        assert type(twin) is Span and twin == span
    for mistake in (Span, lambda: Span(1, end=2), lambda: span._replace(end=2), lambda: setattr(span, "stop", 1)):
        with pytest.raises((TypeError, ValueError, AttributeError)):
            mistake()


def test_a_value_is_as_a_frozen_dataclass():
    box = Box("a")
    assert repr(replace(box, size=2)) == repr(dataclasses.replace(box, size=2)) == "Box(name='a', size=2)"
    assert dataclasses.asdict(pickle.loads(pickle.dumps(box))) == {"name": "a", "size": 1}
    assert box != Box("a")
    with pytest.raises(AttributeError):
        box.size = 2
