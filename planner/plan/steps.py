"""The units of time and of working memory that plans and backends share."""

from typing import NamedTuple


class Step(NamedTuple):
    """Rows [start, stop) of the operator at position `op`. Its steps come in order and cover its rows once."""

    op: int
    start: int
    stop: int


class Block(NamedTuple):
    """Working bytes in an operator's backend's memory."""

    offset: int = 0
    size: int = 0
