"""Runs a model beside an oracle, and judges every layer and the outputs of the real plan."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from edgert.check.copies import alone, computed_constants, results_of, with_entry_first, with_outputs
from edgert.check.criteria import Distance, Rule, Tally, distance, end_to_end_rules, own_rule
from edgert.check.inputs import Sample
from edgert.check.oracles import Load, Oracle, Values, every_layer, observe, require_safe, without_unwritten
from edgert.check.peer import Peer, PeerRefusal, Run
from edgert.planning import details
from edgert.runner import Runner
from planner.errors import InputError
from planner.graph import ABSENT, Array, Model, Operator
from planner.lower.support import CALLS

MAX_ITERATIONS = 10_000


class Report(NamedTuple):
    layers: list[Tally]
    outputs: list[Tally]
    runs: list[str]  # the samples' names; a tally counts runs by their place here

    @property
    def first_difference(self) -> Tally | None:
        """By run, and then by place: through its state, a late layer can spoil an early one in the next run."""
        for tallies in (self.layers, self.outputs):
            failed = [(each.failure[0], at) for at, each in enumerate(tallies) if each.failure]
            if failed:
                return tallies[min(failed)[1]]
        return None

    def describe_difference(self) -> str | None:
        tally = self.first_difference
        if tally is None or tally.failure is None:
            return None
        run, found = tally.failure
        what = f"operator {tally.id} ({tally.kind})" if tally in self.layers else f"output {tally.id} of the real plan"
        allowance = f"; the peer's default kernels are off by {tally.peer_error:.3g}" * (tally.rule == Rule.LOOSE)
        return (
            f"{what} differs on {self.runs[run]}: {found.differing:,} of {found.size:,} values, "
            f"by up to {found.largest:.3g} ({found.detail}){allowance}"
        )


def finishing(runner: Runner, samples: Sequence[Sample]) -> tuple[list[Sample], dict[str, str]]:
    """The samples whose loops end within the runner's `max_iterations`, and the reason for each of the others."""
    plan = details(runner.plan)
    if not any(op.kind == "WHILE" for graph in plan.model.graphs for op in graph.operators):
        return list(samples), {}
    kept: list[Sample] = []
    endless = {}
    for sample in samples:
        try:
            runner.run(*sample.inputs)
            kept.append(sample)
        except InputError as error:
            if "max_iterations" not in str(error):
                raise
            endless[sample.name] = str(error)
            runner.reset()
            for earlier in kept if plan.state.size else ():
                runner.run(*earlier.inputs)
    runner.reset()
    return kept, endless


class _Layer:
    """Judges one operator. Where its inputs have drifted, it is run again alone, on the oracle's."""

    def __init__(self, comparison: _Comparison, op: Operator) -> None:
        model = comparison.model
        graph = model.graphs[0]
        node = graph.node(op)
        self.op, self.results = op, results_of(graph, op)
        self.tally = Tally(op.id, op.kind, own_rule(model, node))
        self._comparison = comparison
        operands = {index: graph.tensors[index] for index in op.inputs if index != ABSENT}
        self._given = [i for i, tensor in operands.items() if tensor.data is None and not tensor.variable]
        # Its copy must see every run to have the oracle's state.
        self._stateful = any(tensor.variable for tensor in operands.values())
        uses_resources = any(tensor and tensor.type == "resource" for tensor in (*node.inputs, *node.outputs))
        self._separable = not uses_resources and not (op.kind in CALLS and comparison.has_state)
        self._copies: dict[tuple[object, ...], Run] = {}

    def judge(self, run: int, arrays: Sequence[Array], expected: Values, drifted: set[int]) -> None:
        comparison, tally = self._comparison, self.tally
        found = self._distances(arrays, expected)
        inputs_drifted = not drifted.isdisjoint(self._given)
        drifted.update(index for index, each in zip(self.results, found, strict=True) if each.differing)
        if comparison.oracle.operators is not None and self.op.id not in comparison.oracle.operators:
            return
        if not self._separable:
            # What it reads from variables cannot be replaced, so it answers to the rule of all that feeds them.
            tally.rule = max(tally.rule, *(comparison.rules[index] for index in self.results))
            if tally.rule == Rule.LOOSE and not all(map(tally.accepts, found)):
                return
        elif self._stateful or (inputs_drifted and not all(map(tally.accepts, found))):
            found = self._distances(self._run_alone(comparison.load, expected), expected)
        tally.add(run, found)
        optimised = comparison.oracle.optimised
        if tally.rule == Rule.LOOSE and optimised and self._separable:
            with suppress(PeerRefusal):  # then nothing more is allowed
                errors = self._distances(self._run_alone(optimised, expected), expected)
                tally.peer_error = max(tally.peer_error, *(each.largest for each in errors))

    def _distances(self, arrays: Sequence[Array], expected: Values) -> list[Distance]:
        return [distance(array, expected[index]) for index, array in zip(self.results, arrays, strict=True)]

    def _run_alone(self, load: Load, expected: Values) -> Sequence[Array]:
        folded = self._comparison.constants
        inputs = {index: expected[index] for index in self._given if index in expected and index not in folded}
        key = (load, *(array.shape for array in inputs.values()))
        if key not in self._copies:
            constants = {index: expected[index] for index in self._given if index in folded}
            self._copies[key] = load(alone(self._comparison.model, self.op, inputs, constants))
        return self._copies[key](list(inputs.values()))


class _Comparison:
    def __init__(self, source: Any, oracle: Oracle, keywords: Mapping[str, Any]) -> None:
        self.oracle = oracle
        self._keywords = {"max_iterations": MAX_ITERATIONS, **keywords}
        # Each has its own state.
        self._real, self._layered = Runner(source, **self._keywords), Runner(source, **self._keywords)
        plan = details(self._real.plan)
        self.model = with_entry_first(plan.model, plan.options.signature)
        self.has_state = bool(plan.state.size)
        self.rules = end_to_end_rules(self.model)
        self._graph = graph = self.model.graphs[0]
        self.constants = computed_constants(graph)
        self.layers = {op.id: _Layer(self, op) for op in graph.operators if results_of(graph, op)}
        names = zip(graph.outputs, plan.entry.output_names, strict=True)
        self.outputs = [Tally(str(at), name, self.rules[index]) for at, (index, name) in enumerate(names)]
        self._rival: Run | None = None
        if oracle.optimised and any(tally.rule == Rule.LOOSE for tally in self.outputs):
            with suppress(PeerRefusal):
                self._rival = oracle.optimised(with_outputs(self.model, graph.outputs))

    def load(self, model: bytes) -> Run:
        """For the copy of one operator, to which the budget and the entry point do not apply."""
        keywords = {k: value for k, value in self._keywords.items() if k not in ("budget", "signature", "shapes")}
        runner = Runner(model, **keywords)
        return lambda inputs: runner.run(*inputs)

    def run(self, number: int, inputs: Sequence[Array]) -> None:
        graph = self._graph
        outputs = self._real.run(*inputs)  # first, since its word on a wrong input is the clearest
        expected = self.oracle.values(inputs)
        observe(self._layered, inputs, partial(self._see, number, expected, set()))
        for tally, index, output in zip(self.outputs, graph.outputs, outputs, strict=True):
            tally.add(number, [distance(output, expected[index])])
        if self._rival:
            with suppress(PeerRefusal):
                theirs = without_unwritten(graph, dict(zip(graph.outputs, self._rival(inputs), strict=True)))
                for tally, index in zip(self.outputs, graph.outputs, strict=True):
                    tally.peer_error = max(tally.peer_error, distance(theirs[index], expected[index]).largest)

    def _see(self, number: int, expected: Values, drifted: set[int], op: Operator, arrays: list[Array]) -> None:
        if op.id in self.layers:
            self.layers[op.id].judge(number, arrays, expected, drifted)


def compare(source: Any, samples: Sequence[Sample], oracle: Oracle, **keywords: Any) -> Report:
    """Runs the samples in a row, with state carried over. `source` and `keywords` are as for Runner.

    The layers are the entry point's operators. One that calls a subgraph is judged by its results.
    """
    comparison = _Comparison(source, oracle, keywords)
    for number, sample in enumerate(samples):
        comparison.run(number, sample.inputs)
    layers = [layer.tally for layer in comparison.layers.values()]
    return Report(layers, comparison.outputs, [sample.name for sample in samples])


def drift(peer: Peer, model: Model, samples: Sequence[Sample], signature: str | None = None) -> Report:
    """How far the peer's default kernels are from its reference kernels after each layer. edgert takes no part."""
    require_safe(model)
    default = partial(peer.open, kernels="AUTO")
    reference, drifting = every_layer(peer.open, model, signature), every_layer(default, model, signature)
    model = with_entry_first(model, signature)
    graph = model.graphs[0]
    # The model as it is, in which the peer may fuse operators.
    whole = default(with_outputs(model, graph.outputs))
    layers = {op: Tally(op.id, op.kind, Rule.CLOSE) for op in graph.operators if results_of(graph, op)}
    outputs = [Tally(str(at), graph.tensors[index].name, Rule.CLOSE) for at, index in enumerate(graph.outputs)]
    for number, (_, inputs) in enumerate(samples):
        expected, found = reference(inputs), drifting(inputs)
        for op, tally in layers.items():
            tally.add(number, [distance(found[index], expected[index]) for index in results_of(graph, op)])
        found = without_unwritten(graph, dict(zip(graph.outputs, whole(inputs), strict=True)))
        for tally, index in zip(outputs, graph.outputs, strict=True):
            tally.add(number, [distance(found[index], expected[index])])
    return Report(list(layers.values()), outputs, [sample.name for sample in samples])
