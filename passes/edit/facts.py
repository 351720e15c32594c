"""The inferred shapes of a model under edit. After an edit, only what it reaches is inferred."""

from collections.abc import Mapping
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from graphwright.core.collector import collection_paused
from graphwright.core.model import MAIN, Model
from graphwright.core.order import reads
from graphwright.core.shapes.dims import Atom
from graphwright.core.shapes.fact import Fact
from graphwright.core.shapes.infer import Inference


@dataclass(frozen=True)
class _KnownShapes:
    facts: Mapping[str, Fact]
    nonzero: set[Atom]


_known = WeakKeyDictionary[Model, _KnownShapes]()


def facts_of(model: Model) -> Mapping[str, Fact]:
    """They are kept as long as the model is."""
    if model not in _known:
        with collection_paused():
            inference = Inference(model, believe_declared=True)
        _known[model] = _KnownShapes(inference.facts, inference.nonzero)
    return _known[model].facts


def share_facts(model: Model, equal: Model) -> None:
    """Spares inferring again for a model that has the same nodes."""
    if model in _known:
        _known[equal] = _known[model]


def update_facts(before: Model, after: Model) -> None:
    """Works out those of `after`. Once the edit reaches a body, that is left to `facts_of`."""
    old, graph = facts_of(before), after.graph
    bodies = [each for each in after.graphs.values() if each.id != MAIN]
    if any(before.nodes.get(node.id) is not node for body in bodies for node in body.nodes):
        return
    if after.functions:
        return
    inference = Inference(after.with_graph(graph.with_nodes(())), believe_declared=True)
    inference.nonzero.update(_known[before].nonzero)
    facts = inference.facts
    moved = {name for name, fact in facts.items() if not _is_same(old.get(name), fact)}
    facts.update((name, old[name]) for body in bodies for name in body.defined_names())
    for node in graph.nodes:
        read = reads(node, after.graphs) if node.attributes else node.inputs
        if before.nodes.get(node.id) is node and moved.isdisjoint(read):
            facts.update((name, old[name]) for name in node.outputs if name)
        elif node.bodies:
            return
        else:
            facts.update(inference.infer(node))
            moved.update(n for n in node.outputs if n and not _is_same(old.get(n), facts[n]))
    _known[after] = _KnownShapes(facts, inference.nonzero)


def _is_same(old: Fact | None, new: Fact) -> bool:
    return old is not None and old == new and old.constant is new.constant
