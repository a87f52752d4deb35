"""Estimates the cycles of each hot Arm loop with llvm-mca. Nothing here is measured on a board.

A loop's limit is the cycles that its own instructions need of the busiest pipeline, or of the decoder, if none of them
ever waited for another. The estimates assume that every load hits the first cache, and leave out the work around a
loop: the loops for depthwise 3x3 and 5x5 include requantization, and the others do not. Without dot products,
those are the loops for outputs that end at their zero point, as after a ReLU; other outputs take a few branches more.
A loop is found by the `ERT_HOT_LOOP` in it.
"""

from __future__ import annotations

import argparse
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

SOURCES = Path(__file__).resolve().parents[1] / "edgert/backends/native/csrc/isa"
FLAGS = ["-std=gnu11", "-O3", "-ffp-contract=off", "-fPIC", "-S", "-o", "-"]
ITERATIONS = 200
MARK = re.compile(r"/\* hot loop: ([^;]+)(?:; (\d+) products)? \*/")
BRANCH = re.compile(r"(?:b\.?(?:eq|ne|lt|le|gt|ge|hi|ls|lo|hs|cc|cs|mi|pl)?|cbn?z|tbn?z)\s.*?(\.L\w+)$")


class Core(NamedTuple):
    name: str
    mcpu: str
    model: str  # whose pipelines llvm-mca simulates
    vector_pipelines: tuple[str, ...]  # as that model names them


class Isa(NamedTuple):
    name: str
    triple: str
    folder: str
    cores: tuple[Core, ...]


A53 = Core("cortex-a53", "cortex-a53", "Cortex-A53", ("A53UnitFPALU",))
A72 = Core("cortex-a72", "cortex-a72", "Cortex-A57", ("A57UnitW", "A57UnitX"))
A76 = Core("cortex-a76", "neoverse-n1", "Neoverse N1", ("N1UnitV0", "N1UnitV1"))
ISAS = (
    Isa("neon", "aarch64-linux-gnu", "neon", (A53, A72, A76)),
    Isa("neondot", "aarch64-linux-gnu", "neondot", (A76,)),
    Isa("neon32", "arm-linux-gnueabihf", "neon", (A72._replace(mcpu="cortex-a57"),)),
)
NOTES = (
    "These are llvm-mca's estimates for inner loops; no board was timed.",
    "LLVM has no model of the Cortex-A72 or the A76, and gives both the A57's. The A72 keeps that; the A76 is shown "
    "with the model of the Neoverse N1, which has the same pipelines.",
    "LLVM's Cortex-A53 is kinder than the core, which takes two cycles for a 128-bit load. For 32-bit code it has no "
    "Cortex-A53 at all.",
)

# Products by the first operand's arrangement on aarch64, and by the operands' type on 32-bit Arm.
PRODUCTS = (
    (r"[su]dot\s+v\d+\.4s", 16),
    (r"[su]m(ull|lal)2?\s+v\d+\.8h|vm(ull|lal)\.[su]8", 8),
    (r"[su]m(ull|lal)2?\s+v\d+\.4s|vm(ull|lal)\.[su]16", 4),
    (r"fm(la|ul)\s+v\d+\.4s|v(mla|fma|mul)\.f32\s+q", 4),
)


class Estimate(NamedTuple):
    isa: str
    loop: str
    core: str
    model: str
    macs: int
    cycles_per_mac: float
    limit_per_mac: float
    share_of_limit: float
    spills: bool


def loop_around(lines: list[str], mark: int) -> list[str]:
    """The instructions from the first backward branch after the mark, back to its target."""
    for end in range(mark, len(lines)):
        branch = BRANCH.match(lines[end])
        if branch and f"{branch[1]}:" in lines[:mark]:
            body = lines[lines.index(f"{branch[1]}:") : end + 1]
            return [line for line in body if re.match(r"[a-z]", line)]
    raise ValueError(f"{lines[mark]} is in no loop")


def hot_loops(isa: Isa) -> Iterator[tuple[str, int, list[str]]]:
    """Each loop's name, its useful products and its instructions."""
    for source in sorted((SOURCES / isa.folder).glob("*.c")):
        if "ERT_HOT_LOOP(" not in source.read_text():
            continue
        assembly = subprocess.check_output([f"{isa.triple}-gcc", *FLAGS, source], text=True)
        lines = [line.strip() for line in assembly.splitlines()]
        for index, line in enumerate(lines):
            if mark := MARK.match(line):
                loop = loop_around(lines, index)
                yield mark[1], int(mark[2] or count_products(loop)), loop


def count_products(loop: list[str]) -> int:
    return sum(count for line in loop for pattern, count in PRODUCTS if re.match(pattern, line))


def spills(loop: list[str]) -> bool:
    """Whether any value goes to the stack or comes from it."""
    return any(re.search(r"\bsp\b|\[x29\b|^v?(push|pop)\b", line) for line in loop)


def simulate(mca: str, isa: Isa, core: Core, loop: list[str]) -> tuple[float, float]:
    """The cycles of one iteration, and their limit."""
    triple = "thumbv8a-linux-gnueabihf" if isa.name == "neon32" else isa.triple
    text = "\n".join([".Lloop:", *(re.sub(r"\.L\w+", ".Lloop", line) for line in loop)])
    command = [mca, f"-mtriple={triple}", f"-mcpu={core.mcpu}", f"-iterations={ITERATIONS}", "--json"]
    report = json.loads(subprocess.check_output(command, input=text, text=True))
    (region,) = report["CodeRegions"]
    summary, resources = region["SummaryView"], report["TargetInfo"]["Resources"]
    # llvm-mca's own bound misses that instructions for one vector pipeline compete with those for either.
    vector_work = sum(
        entry["ResourceUsage"]
        for entry in region["ResourcePressureView"]["ResourcePressureInfo"]
        if entry["InstructionIndex"] == len(loop) and resources[entry["ResourceIndex"]] in core.vector_pipelines
    )
    limit = max(summary["BlockRThroughput"], vector_work / len(core.vector_pipelines))
    return summary["TotalCycles"] / ITERATIONS, limit


def estimates(mca: str) -> Iterator[Estimate]:
    for isa in ISAS:
        for name, macs, loop in hot_loops(isa):
            for core in isa.cores:
                cycles, limit = simulate(mca, isa, core, loop)
                figures = (round(figure, 4) for figure in (cycles / macs, limit / macs, limit / cycles))
                per_mac, limit_per_mac, share = figures
                yield Estimate(isa.name, name, core.name, core.model, macs, per_mac, limit_per_mac, share, spills(loop))


def print_table(rows: list[Estimate]) -> None:
    print(f"{'ISA':9}{'loop':26}{'core':12}{'model':13}{'cycles/MAC':>11}{'limit':>8}{'share':>7}  spills")
    for row in rows:
        figures = f"{row.cycles_per_mac:11.3f}{row.limit_per_mac:8.3f}{row.share_of_limit:7.0%}"
        print(f"{row.isa:9}{row.loop:26}{row.core:12}{row.model:13}{figures}  {'yes' if row.spills else 'no'}")
    print("", *NOTES, sep="\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    mca = shutil.which("llvm-mca-19") or "llvm-mca"
    try:
        rows = list(estimates(mca))
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"estimate_arm: {error}; this needs llvm-19 and both Arm cross compilers", file=sys.stderr)
        return 2
    if arguments.json:
        print(json.dumps({"loops": [row._asdict() for row in rows], "notes": NOTES}, indent=2))
    else:
        print_table(rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
