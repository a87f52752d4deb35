from importlib.util import find_spec

import pytest

from tests.support.environment import need


@pytest.fixture(autouse=True)
def tosa_tools():
    need(find_spec("tosa_tools"), "tosa-tools")
