"""The compiled hash and checksum follow their definitions, however their input is cut."""

import hashlib

import numpy as np

from edgert.runtime.cache import digest
from tests.edgert.native.harness import isas

TREE = {"fanout": 8, "depth": 2, "inner_size": 32}


def blake2sp(content):
    root = hashlib.blake2s(node_depth=1, last_node=True, **TREE)
    for lane in range(8):
        blocks = (content[start : start + 64] for start in range(64 * lane, len(content), 512))
        root.update(hashlib.blake2s(b"".join(blocks), node_offset=lane, last_node=lane == 7, **TREE).digest())
    return root.hexdigest()


def test_equals_the_standard():
    isas()
    rng = np.random.default_rng(0)
    for size in (*range(1700), 100_000, 2**20):
        content, (first, second) = rng.bytes(size), sorted(rng.integers(0, size + 1, 2))
        assert digest(content[:first], content[first:second], content[second:]) == blake2sp(content), size


def test_the_checksum_is_two_sums_of_words():
    isas()
    from edgert.backends.native._core import checksum

    rng = np.random.default_rng(0)
    for size in (*range(300), 100_001):
        content, (first, second) = rng.bytes(size), sorted(rng.integers(0, size + 1, 2))
        words = np.frombuffer(content + bytes(-size % 4), "<u4").tolist()
        weighted = sum(word * position for position, word in enumerate(words, 1)) % 2**64
        expected = f"{size + sum(words):016x}{weighted:016x}"
        assert checksum(content[:first], content[first:second], content[second:]) == expected, size
