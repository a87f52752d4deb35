"""Turns chains into buffers, has them placed, and gives every tensor its address."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import count

from planner.capabilities import HOST
from planner.device import Region
from planner.graph import align
from planner.lower.state import State
from planner.placement import Buffer, place, place_in_regions
from planner.plan import Allocation, Layout
from planner.plan.steps import FIRST_IO, STATE, WORKING, Address, Block
from planner.schedule.problem import Problem, ring_bytes
from planner.schedule.stripes import Chain, rings_of


class _Request:
    """A buffer on its way to becoming an `Allocation`."""

    def __init__(self, role: str, owner: int, memory: str, size: int, first: int, last: int, traffic: int) -> None:
        self.role, self.owner, self.memory, self.size = role, owner, memory, size
        self.first, self.last, self.traffic = first, last, traffic
        self.region, self.offset = "", 0


def lay_out(
    problem: Problem, chains: Sequence[Chain], outside: Sequence[int], state: State, regions: Sequence[Region]
) -> Layout | None:
    """`outside` lists the tensors in the caller's arrays. None if several regions cannot hold the buffers."""
    rings = {index: rows for chain in chains for index, rows in rings_of(problem, chain).items()}
    tensors = _tensor_requests(problem, chains, rings)
    for tensor, storage in (pair for chain in chains for pair in chain.aliases.items()):
        tensors[storage].traffic += tensors[tensor].traffic
        tensors[tensor] = tensors[storage]
        rings[tensor] = rings.get(storage, problem.graph.tensors[storage].rows)
    requests = list({id(request): request for request in tensors.values()}.values())
    blocks: list[tuple[str, int, _Request, int]] = []
    for number, chain in enumerate(chains):
        members = list(zip(problem.units[chain.first : chain.last + 1], chain.heights, strict=True))
        hungriest, height = max(members, key=lambda member: member[0].needs(member[1]).scratch * member[0].threads)
        size = hungriest.needs(height).scratch * hungriest.threads
        scratch = _Request(
            "scratch", hungriest.position, hungriest.memory, size, number, number, size * len(chain.steps)
        )
        requests.append(scratch)
        for unit, height in members:
            needs = unit.needs(height)
            carry = _Request(
                "carry", unit.position, unit.memory, needs.carry, number, number, needs.carry * unit.row_count
            )
            requests.append(carry)
            blocks += [("scratch", unit.position, scratch, needs.scratch), ("carry", unit.position, carry, needs.carry)]

    requests = [request for request in requests if request.size]
    sizes = {}
    for memory in sorted({HOST, *(request.memory for request in requests)}):
        chosen = [request for request in requests if request.memory == memory]
        used = _place(chosen, regions if memory == HOST else [Region(memory, 0)], problem.alignment)
        if used is None:
            return None
        sizes[memory] = used

    def blocks_of(wanted: str) -> dict[int, Block]:
        return {at: Block(request.offset, size) for role, at, request, size in blocks if role == wanted and size}

    return Layout(
        tuple(chain.steps for chain in chains),
        problem.views.operators,
        _addresses(problem, tensors, rings, outside, state),
        blocks_of("scratch"),
        blocks_of("carry"),
        sizes,
        tuple(Allocation(r.role, r.owner, r.size, r.first, r.last, r.region, r.offset) for r in requests),
    )


def _tensor_requests(problem: Problem, chains: Sequence[Chain], rings: Mapping[int, int]) -> dict[int, _Request]:
    """By storage. An operator that is alone in its chain writes in place where it can, sharing the request."""
    chain_of = {-1: 0, len(problem.units): max(0, len(chains) - 1)}
    chain_of |= {at: number for number, chain in enumerate(chains) for at in range(chain.first, chain.last + 1)}
    alone = (chain.first for chain in chains if chain.first == chain.last)
    overwrites = dict(problem.in_place[at] for at in alone if at in problem.in_place)
    requests: dict[int, _Request] = {}
    for index, storage in problem.storages.items():
        first, last = chain_of[storage.birth], chain_of[storage.death]
        if index in overwrites:
            request = requests[index] = requests[overwrites[index]]
            request.last, request.traffic = last, request.traffic + storage.traffic
        else:
            size = ring_bytes(problem, index, rings[index]) if index in rings else storage.size
            role = "ring" if size < storage.size else "tensor"
            requests[index] = _Request(role, index, storage.memory, size, first, last, storage.traffic)
    return requests


def _place(requests: Sequence[_Request], regions: Sequence[Region], alignment: int) -> int | None:
    """Fills in regions and offsets. The regions' used parts follow each other; returns their total."""
    buffers = [Buffer(r.size, r.first, r.last + 1, alignment, r.traffic) for r in requests]
    if len(regions) == 1:
        spots = [(0, offset) for offset in place(buffers)]
    elif (found := place_in_regions(buffers, [region.size for region in regions])) is not None:
        spots = found
    else:
        return None
    start = 0
    for number, region in enumerate(regions):
        here = [(request, offset) for request, (at, offset) in zip(requests, spots, strict=True) if at == number]
        for request, offset in here:
            request.region, request.offset = region.name, start + offset
        start += align(max((offset + request.size for request, offset in here), default=0), alignment)
    return start


def _addresses(
    problem: Problem, requests: Mapping[int, _Request], rings: Mapping[int, int], outside: Sequence[int], state: State
) -> dict[int, Address]:
    graph, addresses = problem.graph, {}
    slots = {index: slot for slot, index in enumerate(outside)}
    dynamic = count(FIRST_IO + len(outside))
    used = {*graph.inputs, *graph.outputs, *(index for op in graph.operators for index in (*op.inputs, *op.outputs))}
    for index in sorted(used - {-1}):
        tensor, (root, offset) = graph.tensors[index], problem.root(index)
        rows = min(rings.get(index, tensor.rows), tensor.rows)
        if root in slots:
            addresses[index] = Address(FIRST_IO + slots[root], offset, rows)
        elif tensor.variable:
            addresses[index] = Address(STATE, state.variables[tensor.origin].offset, rows)
        elif tensor.dynamic:
            addresses[index] = Address(next(dynamic), 0, rows)
        elif tensor.data is None:
            request = requests[root]
            addresses[index] = Address(WORKING if request.memory == HOST else None, request.offset + offset, rows)
    return addresses
