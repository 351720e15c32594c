"""Removes what is dead or there twice."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

from graphwright.core.model import MAIN, Node, constant_of
from graphwright.core.operators import CONTROL_FLOW, QUANTIZING, RANDOM
from graphwright.core.tensor import Tensor
from graphwright.core.units import counted
from graphwright.passes.rewrite.proposal import Decline, Proposal, Remove, Replace
from graphwright.passes.rewrite.rule import (
    ANY_NODE,
    UNKNOWN_NODE,
    WHOLE_MODEL,
    Example,
    Priority,
    rule,
)
from graphwright.passes.rewrite.view import GraphView


@rule(
    root=WHOLE_MODEL,
    priority=Priority.FRONT,
    example=Example(
        inputs="float[2] x",
        before="k = Constant<value = float[2] {1, 2}>()  y = Add(x, k)",
        after="y = Add(x, stored)",
        constants="float[2] stored = {1, 2}",
    ),
)
def store_constants(graph: GraphView) -> Proposal:
    """Constant nodes become initializers, all in one step.

    A Constant node computes nothing: it is a weight that sits among the operators.
    """
    values = {}
    for node in graph.all_nodes():
        value = constant_of(node) if node.op == "Constant" and graph.is_known(node) else None
        if value and _can_hold_initializers(graph, node) and not graph.is_protected(node.output):
            values[node.output] = value.reshaped(value.shape)
    why = f"Initializers take the place of {counted(len(values), 'Constant node')}."
    return Replace(list(values), by=list(values.values()), why=why) if values else None


def _can_hold_initializers(graph: GraphView, node: Node) -> bool:
    """IR version 3 has no place for one in a body, and a function has none at all."""
    return node.graph == MAIN or (graph.ir_version > 3 and not graph.is_in_function(node))


@rule(
    root=WHOLE_MODEL,
    priority=Priority.FRONT,
    example=Example(
        inputs="float[2] x",
        constants="float[2] used = {1, 2}, float[2] spare = {3, 4}",
        before="y = Add(x, used)",
        after="y = Add(x, used)",
    ),
)
def drop_unused_constants(graph: GraphView) -> Proposal:
    """Initializers that nothing reads are deleted.

    One that is also an input stays, since callers may feed it.
    """
    unused = [name for name, _ in graph.initializers() if not graph.use_count(name)]
    why = f"Nothing reads {len(unused):,} of the initializers."
    return Remove(constants=unused, why=why) if unused else None


@rule(
    root=WHOLE_MODEL,
    priority=Priority.FRONT,
    example=Example(
        inputs="float[2] x",
        constants="float[2] a = {1, 2}, float[2] b = {1, 2}",
        before="t = Add(x, a)  y = Mul(t, b)",
        after="t = Add(x, a)  y = Mul(t, a)",
    ),
)
def merge_duplicate_constants(graph: GraphView) -> Proposal:
    """Initializers that are equal bit for bit are stored once.

    A few sampled bytes tell most weights apart, so only likely twins are read in full.
    """
    alike: defaultdict[Hashable, list[tuple[str, Tensor]]] = defaultdict(list)
    for name, tensor in graph.initializers():
        alike[tensor.fingerprint].append((name, tensor))
    replacements = {}
    for candidates in (group for group in alike.values() if len(group) > 1):
        staying: defaultdict[bytes, list[str]] = defaultdict(list)
        for name, tensor in candidates:
            in_sight = (twin for twin in staying[tensor.digest] if graph.is_in_sight(twin, of=name))
            if (first := next(in_sight, None)) is None:
                staying[tensor.digest].append(name)
            elif not graph.is_pinned(name) and not graph.is_protected(name):
                replacements[name] = first
    if not replacements:
        return None
    why = f"Equal initializers are stored only once, which removes {len(replacements):,} of them."
    return Replace(list(replacements), by=list(replacements.values()), why=why)


@rule(
    root=[ANY_NODE, UNKNOWN_NODE],
    priority=Priority.FRONT,
    example=Example(inputs="float[2] x", before="unused = Exp(x)  y = Neg(x)", after="y = Neg(x)"),
)
def remove_dead_node(node: Node, graph: GraphView) -> Proposal:
    """A node whose outputs nobody needs is removed, with whatever only it needed.

    A custom operator stays, because it may do more than give its outputs.
    """
    for name in node.outputs:
        if name and graph.use_count(name):
            return None
    if not graph.is_known(node):
        kind = "an unknown version of its operator" if node.is_standard else "a custom operator"
        return Decline(f"nothing reads its outputs, but it is {kind}")
    return Remove(nodes=[node])


@rule(
    root=ANY_NODE,
    priority=Priority.FRONT,
    example=Example(
        inputs="float[2] a, float[2] b",
        before="first = Add(a, b)  second = Add(b, a)  y = Mul(first, second)",
        after="first = Add(a, b)  y = Mul(first, first)",
    ),
)
def merge_duplicate_nodes(node: Node, graph: GraphView) -> Proposal:
    """Two nodes that do the same to the same inputs are one node.

    Inputs that commute may come in either order, and an attribute left out equals its default.
    Random operators are separate draws. Quantizing nodes are repeated on purpose, since
    runtimes fuse each with its own reader.
    """
    if node.op in _NEVER_MERGED:
        return None
    for twin in graph.twins(node):
        is_alike = _settings(twin, graph) == _settings(node, graph)
        if not is_alike or len(twin.outputs) != len(node.outputs):
            continue
        if node.op in RANDOM or (node.op == "Dropout" and node.input(2)):
            return Decline("each of the two is a random draw of its own")
        if all(kept or not lost for lost, kept in zip(node.outputs, twin.outputs, strict=True)):
            why = f"{node.op} at {node.label} repeats {twin.label}."
            return Replace(node, by=twin.outputs, why=why)
    return None


_NEVER_MERGED = QUANTIZING | CONTROL_FLOW | {"Constant"}


def _settings(node: Node, graph: GraphView) -> Mapping[str, Any]:
    # repr tells 0.0 from -0.0.
    return {
        k: v.digest if isinstance(v, Tensor) else repr(v) for k, v in graph.attributes(node).items()
    }
