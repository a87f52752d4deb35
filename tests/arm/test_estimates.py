"""The hot loops, as the cross compilers build them and llvm-mca simulates them."""

import pytest

from scripts import estimate_arm
from tests.support.environment import program


@pytest.fixture(scope="module")
def estimates():
    for isa in estimate_arm.ISAS:
        program(f"{isa.triple}-gcc")
    return list(estimate_arm.estimates(program("llvm-mca-19")))


def test_no_loop_spills(estimates):
    assert {row.isa for row in estimates} == {"neon", "neondot", "neon32"}
    assert [row for row in estimates if row.spills] == []


def test_dense_loops_reach_four_fifths_of_their_limit(estimates):
    shares = [row.share_of_limit for row in estimates if row.loop.startswith("dense")]
    assert 0.8 <= min(shares) <= max(shares) <= 1


def test_square_int8_depthwise_loops_reach_four_fifths_of_their_limit(estimates):
    shares = [row.share_of_limit for row in estimates if row.loop in ("depthwise 3x3, int8", "depthwise 5x5, int8")]
    assert 0.8 <= min(shares) <= max(shares) <= 1


def test_a_loop_is_found_and_its_spills_are_seen():
    lines = [".L1:", "mov x0, 0", ".L2:", "/* hot loop: a */", "smlal v0.8h, v1.8b, v2.8b", "beq .L3"]
    lines += ["str q0, [sp, 16]", ".L3:", "bne .L2", "b .L1"]
    loop = estimate_arm.loop_around(lines, 3)
    assert loop == ["smlal v0.8h, v1.8b, v2.8b", "beq .L3", "str q0, [sp, 16]", "bne .L2"]
    assert estimate_arm.count_products(loop) == 8
    assert estimate_arm.spills(loop)
    assert not estimate_arm.spills(loop[:2])
