"""Refuses the faults that no analysis could work around. A model that is only invalid opens."""

from collections import Counter
from functools import cache

from onnx import defs

from graphwright.core.errors import InputError
from graphwright.core.limits import MAX_NESTING, MAX_NODES
from graphwright.core.model import GraphId, Model
from graphwright.core.operators import NEWEST_OPSETS, schema_of


def require_sane(model: Model) -> None:
    _require_first_tensors(model)
    if model.functions:
        _require_bounded_calls(model)


def _require_first_tensors(model: Model) -> None:
    """So that all code may speak of the input and the output of a standard operator."""
    for graph in model.graphs.values():
        opset = model.opsets_of(graph.id).get("", 0)
        for node in graph.nodes:
            if node.input(0) and node.output:
                continue
            needs_input, needs_output = _first_are_needed(node.op, opset)
            if needs_input and not node.input(0):
                raise InputError(f"the {node.op} node {node.label!r} lacks its input")
            if needs_output and not node.output:
                raise InputError(f"the {node.op} node {node.label!r} lacks its output")


@cache
def _first_are_needed(op: str, opset: int) -> tuple[bool, bool]:
    """Whether the first input is, and whether the first output is."""
    schema = schema_of(op, opset) or schema_of(op, NEWEST_OPSETS[""])
    if schema is None:
        return False, False
    optional = defs.OpSchema.FormalParameterOption.Optional
    return (
        schema.min_input > 0 and schema.inputs[0].option != optional,
        schema.min_output > 0 and schema.outputs[0].option != optional,
    )


def _require_bounded_calls(model: Model) -> None:
    """The limits hold with every call written out: 30 small functions can be a billion nodes."""
    inner = {graph.id: Counter(model.graphs_run_by(graph)) for graph in model.graphs.values()}
    runs = Counter(inner.keys() - set().union(*inner.values()))
    nodes = 0
    for _ in range(MAX_NESTING + 1):
        deeper: Counter[GraphId] = Counter()
        for graph, times in runs.items():
            nodes += times * len(model.graphs[graph].nodes)
            deeper.update({each: times * calls for each, calls in inner[graph].items()})
        runs = deeper
    if runs:
        raise InputError(
            f"a function calls itself, or calls are nested more than {MAX_NESTING} levels deep"
        )
    if nodes > MAX_NODES:
        raise InputError(f"its function calls stand for more than the limit of {MAX_NODES:,} nodes")
