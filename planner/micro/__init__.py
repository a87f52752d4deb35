"""Plans for TFLite Micro, which runs the file as it stands: whole tensors, in order, with inputs and outputs inside."""

from __future__ import annotations

from dataclasses import replace

from planner.capabilities import OPAQUE, Capabilities
from planner.device import Device, Region
from planner.errors import BudgetError, InputError, UnsupportedError
from planner.graph import Graph, Model, has_storage
from planner.lower.assign import Assigned, Choice
from planner.lower.entry import find_entry
from planner.lower.shaping import GraphBuilder
from planner.lower.state import State, find_state, tensor_key
from planner.lower.support import foreign_problem
from planner.ops import find_facts
from planner.options import Options
from planner.plan import GraphPlan, ModelPlan
from planner.plan.verify import verify
from planner.report.summary import describe_peak
from planner.schedule.layout import lay_out
from planner.schedule.order import whole_tensor_peak
from planner.schedule.problem import build_problem
from planner.schedule.search import whole_chains
from planner.schedule.views import find_views
from planner.text import printable
from planner.tflite import with_offline_plan

_ALIGNMENT = 16
_BACKEND = Capabilities("tflm", lambda node: None)
# Its kernels for these copy only between different addresses, or read each element before they write it.
_VIEWS = ("RESHAPE",)
_IN_PLACE = ("ADD", "SUB", "MUL", "RELU", "RELU6", "LEAKY_RELU", "LOGISTIC", "TANH", "HARD_SWISH", "QUANTIZE")

# The allowance for its own records. docs/planning.md says how these were fitted.
_FIXED_RECORDS, _PER_OPERATOR, _PER_TENSOR, _PER_CHANNEL = 2_048, 224, 32, 8
_WITH_CHANNEL_RECORDS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV")


def plan_for_micro(model: Model, device: Device, options: Options) -> ModelPlan:
    """TFLite Micro has a single arena, so one region must hold all of it."""
    if options.signature is not None or options.shapes is not None:
        raise InputError(
            "TFLite Micro runs the first subgraph with the file's shapes, so it takes no signature or shape"
        )
    plan = _plan(model, device, options)
    room = max(region.size for region in device.memory)
    limit = min(room, plan.limit)
    if plan.arena_bytes > limit:
        source = f"the largest region of {device.name} has" if limit == room else "the budget is"
        raise BudgetError(
            f"TFLite Micro needs about {plan.arena_bytes:,} bytes, but {source} {limit:,}, which is "
            f"{plan.arena_bytes - limit:,} short. The size is set by {describe_peak(plan.main)}",
            plan.arena_bytes,
        )
    if device.flash and len(model.source) > device.flash:
        raise BudgetError(
            f"the model takes {len(model.source):,} bytes, but {device.name} has {device.flash:,} of flash"
        )
    return plan


def export_for_micro(model: Model) -> bytes:
    """The model with offsets for its first subgraph. TFLite Micro places the others, and all scratch, around them."""
    plan = _plan(model, Device("TFLite Micro", runtime="tflm"), Options())
    addresses = plan.main.layout.addresses
    offsets = [[-1] * len(graph.tensors) for graph in model.graphs]
    for index, tensor in enumerate(plan.main.graph.tensors):
        if index in addresses and not tensor.variable and tensor.size:
            offsets[0][index] = addresses[index].offset
    return with_offline_plan(model, offsets)


def _plan(model: Model, device: Device, options: Options) -> ModelPlan:
    state = find_state(model, _ALIGNMENT)
    graphs = [_plan_graph(_as_run(graph, number), state) for number, graph in enumerate(model.graphs)]
    main = graphs[0]
    bound = whole_tensor_peak(main.graph, range(len(main.graph.operators)), io=True)
    records = _records(model) + sum(graph.host_bytes for graph in graphs[1:])
    plan = ModelPlan(model, device, options, (_BACKEND.id,), find_entry(model, None), (main,), state, bound, records)
    verify(plan, [_BACKEND])
    return plan


def _as_run(graph: Graph, number: int) -> Graph:
    """Operators that we cannot look into stand as opaque steps that share no bytes between their operands."""
    for tensor in graph.tensors:
        if not has_storage(tensor.type):
            raise UnsupportedError(f"{tensor.name!r} is a {tensor.type} tensor, which TFLite Micro cannot hold")
    tensors = tuple(
        replace(tensor, data=None, origin=tensor_key(number, index)) if tensor.variable else tensor
        for index, tensor in enumerate(graph.tensors)
    )
    builder = GraphBuilder(tensors)
    for index in graph.inputs:
        builder.give(index, replace(tensors[index], data=None, variable=False))
    for op in graph.operators:
        # TFLite Micro has a driver for the Ethos-U alone.
        if op.kind != "ethos-u" and (problem := foreign_problem(op)):
            raise UnsupportedError(printable(f"TFLite Micro cannot run operator {op.id}: {problem}"))
        if not find_facts(op.kind):
            # An input that nothing wrote is the operator's own working space, as the Ethos-U's are.
            blank = tuple(dict.fromkeys(index for index in op.inputs if builder.is_blank(index)))
            inputs = tuple(index for index in op.inputs if index not in blank)
            op = replace(op, kind=OPAQUE, inputs=inputs, outputs=op.outputs + blank)
        node = builder.node(op)
        builder.emit(node.op, node.outputs)
    return replace(graph, tensors=tuple(builder.tensors), operators=tuple(builder.operators))


def _plan_graph(graph: Graph, state: State) -> GraphPlan:
    assigned = Assigned(graph, (Choice(_BACKEND.id),) * len(graph.operators), {})
    views = find_views(graph, (), _VIEWS)
    problem = build_problem(assigned, range(len(graph.operators)), views, (), {_BACKEND.id: _BACKEND}, 1, _ALIGNMENT)
    in_place = {at: pair for at, pair in problem.in_place.items() if problem.units[at].node.kind in _IN_PLACE}
    problem = problem._replace(in_place=in_place)
    layout = lay_out(problem, whole_chains(problem), (), state, [Region("arena", 0)])
    assert layout is not None
    return GraphPlan(graph, assigned.choices, layout, {})


def _records(model: Model) -> int:
    size = _FIXED_RECORDS
    for graph in model.graphs:
        size += _PER_OPERATOR * len(graph.operators) + _PER_TENSOR * len(graph.tensors)
        outputs = (graph.tensors[i] for op in graph.operators if op.kind in _WITH_CHANNEL_RECORDS for i in op.outputs)
        size += _PER_CHANNEL * sum(sum(tensor.shape[-1:]) for tensor in outputs)
    return size
