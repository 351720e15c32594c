"""Reads arithmetic for what it means, whichever way an exporter bracketed and spelt it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from graphwright.core.model import Node
from graphwright.passes.rewrite.proposal import Value, op
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.matching import (
    LARGE_CONSTANT,
    is_close,
    modest_scaling,
    offset,
    with_scalar,
)

Polynomial = Mapping[int, float]
"""From each power of one tensor to its coefficient."""

_MAX_PRODUCT_NODES = 5
_MAX_DEPTH = 6


@dataclass
class Product:
    """`coefficient * factors[0] * factors[1] * …`"""

    factors: list[str] = field(default_factory=list)
    coefficient: float = 1
    nodes: list[Node] = field(default_factory=list)

    def times_the_rest(self, value: Value, *used: str) -> Value:
        rest = list(self.factors)
        for name in used:
            rest.remove(name)
        for name in rest:
            value = op.Mul(value, name)
        return value


def product_at(graph: GraphView, root: Node) -> Product:
    """Opens the multiplications above the root that nothing else reads."""
    product = Product(nodes=[root])
    for node in product.nodes:  # The list grows as we go.
        operands = node.inputs
        if scaled := modest_scaling(graph, node):
            operands = (scaled[0],)
            product.coefficient *= scaled[1]
        elif node.op != "Mul":
            operands = ()
            product.factors.append(node.output)
        for name in operands:
            above = graph.producer(name, "Mul", "Div")
            can_open = above and graph.is_private(name) and operands.count(name) == 1
            if above and can_open and len(product.nodes) < _MAX_PRODUCT_NODES:
                product.nodes.append(above)
            else:
                product.factors.append(name)
    return product


def polynomial(graph: GraphView, name: str, of: str, depth: int = _MAX_DEPTH) -> Polynomial | None:
    """The tensor `name` in powers of the tensor `of`, if it is made of nothing else."""
    if name == of:
        return {1: 1}
    node = graph.producer(name, "Add", "Sub", "Mul", "Div", "Pow", "Neg") if depth else None
    if node is None:
        return None

    def expand(operand: str) -> Polynomial | None:
        number = graph.scalar(operand)
        if number is not None and graph.rank(operand) <= (graph.fact(of).rank or 0):
            return {0: number} if abs(number) < LARGE_CONSTANT else None
        return polynomial(graph, operand, of, depth - 1)

    left = expand(node.inputs[0])
    right = {0: -1.0} if node.op == "Neg" else left and expand(node.inputs[1])
    if not left or not right:
        return None
    if node.op in ("Add", "Sub"):
        sign = 1 if node.op == "Add" else -1
        if any(left[power] * sign * right[power] < 0 for power in left.keys() & right.keys()):
            return None  # Terms that cancel lose digits, and make NaN of infinity.
        return {power: left.get(power, 0) + sign * right.get(power, 0) for power in {*left, *right}}
    if node.op in ("Mul", "Neg"):
        return _times(left, right)
    number = right[0] if right.keys() == {0} else None
    if node.op == "Div":
        return _times(left, {0: 1 / number}) if number else None
    if number in (2, 3):
        return _times(_times(left, left), left if number == 3 else {0: 1})
    return None


def _times(left: Polynomial, right: Polynomial) -> Polynomial:
    result: defaultdict[int, float] = defaultdict(float)
    for power, coefficient in left.items():
        for other, factor in right.items():
            result[power + other] += coefficient * factor
    return result


def is_polynomial(graph: GraphView, name: str, of: str, wanted: Polynomial) -> bool:
    found, dtype = polynomial(graph, name, of), graph.dtype(of)
    if found is None or found.keys() != wanted.keys():
        return False
    # Each coefficient may be a product of two rounded constants.
    return all(is_close(found[power], wanted[power], dtype, roundings=2) for power in wanted)


def squared(graph: GraphView, name: str) -> str | None:
    """The tensor of which this is the square."""
    node = graph.producer(name, "Mul", "Pow")
    if node and node.op == "Mul":
        return node.inputs[0] if node.inputs[0] == node.inputs[1] else None
    base = with_scalar(graph, node)
    return base[0] if base and base[1] == 2 else None


def plus_number(graph: GraphView, name: str) -> tuple[str, float]:
    """The tensor as another one plus a modest number, which may be 0."""
    found = offset(graph, graph.producer(name))
    return found if found and abs(found[1]) < LARGE_CONSTANT else (name, 0)
