"""What has to be true for a step to be right, read from the step's record alone.

Whatever stays in the model must get the values that it got before. So each tensor that a
remaining node or a graph's output reads differently is one claim: the new value equals the old.
If all claims hold, the two models agree, by induction along the running order.
"""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache

from graphwright.core.history import Edit
from graphwright.core.model import Graph, GraphId, Node
from graphwright.core.operators import CONTROL_FLOW, schema_of
from graphwright.passes.validation.replay import Replay, Side


class MalformedStepError(Exception):
    """The step is wrong whatever the values are."""


@dataclass(frozen=True)
class Claim:
    """Each tensor in `new`, after the step, equals the one in its place in `old`, before it."""

    old: tuple[str, ...]
    new: tuple[str, ...]
    graph: GraphId
    """Where they are read."""
    before: Side
    after: Side


def claims_of(step: Edit, replay: Replay) -> list[Claim]:
    removed = {name: node for node in step.removed for name in node.outputs if name}
    before = replay.before(removed.get)
    after = replay.after(step, before)
    _require_same_interfaces(step, replay)
    # The outputs of one new node make one claim, so that it is run only once.
    groups: dict[Hashable, dict[tuple[str, str], GraphId]] = {}
    for old, new, graph in _changed_reads(step, replay, after):
        node = after.producer(new)
        groups.setdefault(node.id if node else (old, new), {})[old, new] = graph
    claims = []
    for pairs in groups.values():
        olds, news = zip(*pairs, strict=True)
        claims.append(Claim(olds, news, next(iter(pairs.values())), before, after))
    if "opsets" in step.header:
        claims.extend(_redefined_nodes(step, replay, before, after))
    return claims


def _changed_reads(step: Edit, replay: Replay, after: Side) -> Iterator[tuple[str, str, GraphId]]:
    nodes = replay.contents.nodes
    gone = dict.fromkeys(name for node in step.removed for name in node.outputs if name)
    gone.update(dict.fromkeys((*step.dropped, *after.earlier_names.values())))
    gone.update((name, None) for name in step.stored if name in replay.contents.initializers)

    def read(name: str) -> str:
        is_defined_anew = after.producer(name) or name in step.stored or name in after.earlier_names
        if name in gone and not is_defined_anew:
            raise MalformedStepError(f"it removes {name}, which is still read")
        return name

    for node in step.added:
        for name in node.inputs:
            read(name)
    for node in step.rewired:
        was = nodes[node.id]
        if (was.op, was.attributes, len(was.inputs)) != (
            node.op,
            node.attributes,
            len(node.inputs),
        ):
            raise MalformedStepError(f"it changes the node {node.label} in place")
        for old, new in zip(was.inputs, node.inputs, strict=True):
            if old != new or old in gone:
                yield old, read(new), node.graph
    touched = {node.id for node in (*step.removed, *step.rewired)}
    for name in gone:
        graphs = [nodes[reader].graph for reader in replay.readers[name] if reader not in touched]
        graphs += [graph for graph in replay.exporters[name] if step.frames.get(graph, True)]
        if graphs:
            yield name, read(name), graphs[0]


def _require_same_interfaces(step: Edit, replay: Replay) -> None:
    """A graph may declare other shapes, but keeps its inputs and outputs, and its callers."""
    for graph, frame in step.frames.items():
        was = replay.contents.frames.get(graph)
        if was and frame and _interface(was) != _interface(frame):
            raise MalformedStepError(f"it changes the inputs or outputs of the graph {was.name}")
        if was and was.function and not frame:
            for call in replay.calls[was.function.op].values():
                if call.overload == was.function.overload and call not in step.removed:
                    raise MalformedStepError(f"it removes {call.op}, which is still called")


def _interface(graph: Graph) -> list[list[tuple[str, int]]]:
    return [[(port.name, port.dtype) for port in ports] for ports in (graph.inputs, graph.outputs)]


def _redefined_nodes(step: Edit, replay: Replay, before: Side, after: Side) -> Iterator[Claim]:
    """Under another opset, a node that stays as it is may still come to mean something else."""
    removed = {node.id for node in step.removed}
    for node in replay.contents.nodes.values():
        old, new = (definition(node, side.opsets(node.graph)) for side in (before, after))
        if old != new and node.id not in removed and not replay.constant(node.output):
            outputs = tuple(filter(None, node.outputs))
            alone = replace(before, producer=dict.fromkeys(outputs, node).get)
            raised = replace(alone, opsets=after.opsets, header=after.header)
            yield Claim(outputs, outputs, node.graph, alone, raised)


def definition(node: Node, opsets: Mapping[str, int]) -> Hashable:
    """Equal for two versions of an operator if they differ at most in the types that they take."""
    return _definition(node.op_type, node.domain, opsets.get(node.domain, 0))


@cache
def _definition(op_type: str, domain: str, opset: int) -> Hashable:
    schema = schema_of(op_type, opset, domain)
    if schema is None:
        return domain, op_type, opset
    # The standard rewords control flow often, and its meaning lies in the bodies.
    text = "" if op_type in CONTROL_FLOW else schema.doc or schema.since_version
    attributes = tuple(
        (name, attribute.default_value.SerializeToString())
        for name, attribute in sorted(schema.attributes.items())
    )
    ports = tuple(port.name for port in (*schema.inputs, *schema.outputs))
    return domain, op_type, text, attributes, ports
