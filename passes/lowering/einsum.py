"""Spells out an Einsum as transposes, products and sums."""

from collections import Counter
from collections.abc import Sequence

from graphwright.core.model import Node
from graphwright.core.shapes.call import UnprovedError
from graphwright.passes.rewrite.proposal import Decline, Replace, Value, op
from graphwright.passes.rewrite.view import GraphView

_ELLIPSIS = "..."
Labels = list[str]
"""One for each axis. Those that an ellipsis stands for are numbered from the right."""


def spell_out_einsum(node: Node, graph: GraphView) -> Replace:
    terms, result = einsum_labels(node.attributes["equation"], [graph.rank(n) for n in node.inputs])
    if any(len(set(term)) < len(term) for term in terms):
        raise Decline("it takes a diagonal, which is no plain product")
    sizes = {
        (label, size == 1)
        for name, term in zip(node.inputs, terms, strict=True)
        for label, size in zip(term, graph.shape(name), strict=True)
    }
    stretched = {label for label, is_one in sizes if (label, not is_one) in sizes}
    value: Value = node.inputs[0]
    labels = terms[0]
    for index in range(1, len(terms)):
        needed = {*result, *stretched, *(label for term in terms[index + 1 :] for label in term)}
        value, labels = _product(value, labels, node.inputs[index], terms[index], needed)
    value, labels = _summed(value, labels, set(result))
    return Replace(node, by=op.Identity(_arranged(value, labels, result)))


def einsum_labels(equation: str, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
    """Of each operand, and of the result."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    unnamed = [
        rank - len(text.replace(_ELLIPSIS, "")) for text, rank in zip(texts, ranks, strict=False)
    ]

    def labels(text: str, count: int) -> Labels:
        before, ellipsis, after = text.partition(_ELLIPSIS)
        return [*before, *(map(str, range(-count, 0)) if ellipsis else ()), *after]

    terms = [labels(text, count) for text, count in zip(texts, unnamed, strict=False)]
    if not arrow:
        once = [letter for letter, count in Counter(left).items() if count == 1]
        right = _ELLIPSIS + "".join(sorted(filter(str.isalpha, once)))
    result = labels(right, max(unnamed))
    fits = len(texts) == len(ranks) and list(map(len, terms)) == list(ranks)
    if not fits or set(result).difference(*terms) or len(set(result)) < len(result):
        raise UnprovedError("its equation does not fit its inputs")
    return terms, result


def _product(
    left: Value, of_left: Labels, right: Value, of_right: Labels, needed: set[str]
) -> tuple[Value, Labels]:
    """A MatMul sums over one label. All others but a row and a column are its batch axes."""
    left, of_left = _summed(left, of_left, {*needed, *of_right})
    right, of_right = _summed(right, of_right, {*needed, *of_left})
    every = list(dict.fromkeys([*of_left, *of_right]))
    inner = [label for label in every if label not in needed][-1:]
    if not inner:
        return op.Mul(_arranged(left, of_left, every), _arranged(right, of_right, every)), every
    row = [label for label in of_left if label not in of_right][-1:] or ["row"]
    column = [label for label in of_right if label not in of_left][-1:] or ["column"]
    batch = [label for label in every if label not in (*inner, *row, *column)]
    product = op.MatMul(
        _arranged(left, of_left, [*batch, *row, *inner]),
        _arranged(right, of_right, [*batch, *inner, *column]),
    )
    return _summed(product, [*batch, *row, *column], needed)


def _summed(value: Value, labels: Labels, needed: set[str]) -> tuple[Value, Labels]:
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    kept = [label for label in labels if label in needed]
    return (op.ReduceSum(value, axes=axes, keepdims=0) if axes else value), kept


def _arranged(value: Value, labels: Labels, wanted: Labels) -> Value:
    """With its axes in that order, and one of size 1 for each label that it lacks."""
    perm = [labels.index(label) for label in wanted if label in labels]
    if perm != sorted(perm):
        value = op.Transpose(value, perm=perm)
    axes = [axis for axis, label in enumerate(wanted) if label not in labels]
    return op.Unsqueeze(value, axes=axes) if axes else value
