"""The values of the tensors that a device partition counted as constants."""

from collections.abc import Collection, Mapping

import numpy as np

from graphwright.core.errors import InputError
from graphwright.core.model import Model, Port
from graphwright.core.order import graphs_used_by
from graphwright.core.shapes.fact import Fact
from graphwright.core.tensor import Tensor
from graphwright.runtime.session import RunError, Session


def evaluate(model: Model, facts: Mapping[str, Fact], names: Collection[str]) -> dict[str, Tensor]:
    """Shape arithmetic is read off the facts. What is computed from weights is run."""
    needed, nodes, known = set(names), [], {}
    for node in reversed(model.graph.nodes):
        for name in needed.intersection(node.outputs):
            fact = facts[name]
            if fact.ints is not None:
                known[name] = Tensor.of(fact.ints, fact.dtype).reshaped(fact.static_shape or ())
        if needed.intersection(node.outputs) - known.keys():
            nodes.append(node)
            needed.update(filter(None, node.inputs))
    wanted = [name for name in names if name not in known]
    if wanted:
        made = {name for node in nodes for name in node.outputs}
        stored = {**model.graph.initializers, **known}
        graph = model.graph.with_nodes(
            tuple(reversed(nodes)),
            inputs=(),
            outputs=tuple(Port(name) for name in wanted),
            initializers={n: t for n, t in stored.items() if n in needed and n not in made},
            sparse_initializers={},
            value_info={},
            ir3_inputs=(),
        )
        try:
            with Session(model.changed(graphs=graphs_used_by(graph, model))) as session:
                values = session.run({})
        except RunError as error:
            raise InputError(f"cannot work out the constant {wanted[0]!r}: {error}") from error
        known |= {n: Tensor.of(v) for n, v in values.items() if isinstance(v, np.ndarray)}
    return {name: known[name] for name in names if name in known}
