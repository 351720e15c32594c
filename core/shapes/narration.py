"""Puts what inference found at one node into words, as a step."""

from collections.abc import Mapping

from graphwright.core.model import Node
from graphwright.core.shapes.dims import is_unknown
from graphwright.core.shapes.fact import NOTHING_KNOWN, Fact
from graphwright.core.steps import Step

_MOST_LISTED = 4


def inference_step(node: Node, facts: Mapping[str, Fact]) -> Step:
    """Its state has the facts that the node read, and those of its outputs."""
    reads, found = (
        {name: facts.get(name, NOTHING_KNOWN) for name in names if name}
        for names in (node.inputs, node.outputs)
    )
    operands = [describe_fact(reads[name]) for name in node.inputs if name]
    if len(operands) > _MOST_LISTED:
        operands[_MOST_LISTED:] = [f"{len(operands) - _MOST_LISTED} more"]
    source = f"{node.op_type} of {' and '.join(operands)}" if operands else node.op_type
    sentence = f"{source} gives {' and '.join(map(describe_fact, found.values()))}."
    if any(fact.shape is None or any(map(is_unknown, fact.shape)) for fact in found.values()):
        action = "unknown"
        sentence += " What is missing is not proved by the inputs' shapes, so it stays unknown."
    elif any(fact.values and not fact.constant for fact in found.values()):
        action = "elements"
        sentence += " Its elements are followed too, since they may become a shape."
    else:
        action = "shape"
    return Step(action, sentence, (node.id,), tuple(found), {"reads": reads, "found": found})


def describe_fact(fact: Fact) -> str:
    """As "int64[2] = (batch, 4)", if the elements are known and few."""
    if not fact.values or len(fact.values) > _MOST_LISTED:
        return fact.describe()
    elements = ("?" if value is None else str(value) for value in fact.values)
    return f"{fact.describe()} = ({', '.join(elements)})"
