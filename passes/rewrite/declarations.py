"""Keeps what the file declares of its tensors in line with what is proved.

Runtimes believe declarations. ONNX Runtime even takes axes of one name to be equal, and gives
one tensor the buffer of another. An original may get away with a false declaration only because
nothing in it is plain enough to contradict it, and its simplified version would not.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from graphwright.core import dtypes
from graphwright.core.history import Edit, History
from graphwright.core.model import MAIN, DeclaredShape, Graph, GraphId, Model, Node, Port
from graphwright.core.order import nested_graphs
from graphwright.core.shapes.dims import Dim, is_unknown, nominal
from graphwright.core.shapes.fact import NOTHING_KNOWN, Fact
from graphwright.core.shapes.infer import Inference

UPDATE_DECLARATIONS = "update-declared-shapes"

_MAX_DECLARED = 5000
"""In a model with more nodes than this, declaring every tensor would add too much to the file."""
_MAX_NAME = 40
_FIRST_TYPES = dtypes.NATIVE | {dtypes.STRING}

Facts = Mapping[str, Fact]


def update_declarations(model: Model, facts: Facts, *, fill_in: bool) -> Edit | None:
    """Drops the notes that are proved false. With `fill_in`, completes the outputs' shapes."""
    return _as_step(model, _without_false_notes(model, facts, fill_in=fill_in))


def drop_unproved_shapes(graphs: Mapping[GraphId, Graph], facts: Facts) -> Edit | None:
    """A note with a rank or a fixed size that is not proved keeps only its type."""
    frames: dict[GraphId, Graph | None] = {}
    for graph in graphs.values():
        doubted = {
            name: port.with_shape(None)
            for name, port in graph.value_info.items()
            if not _is_proved(port, _fact(facts, port))
        }
        if doubted:
            frames[graph.id] = replace(graph, value_info={**graph.value_info, **doubted})
    why = "Declared shapes that are not proved are dropped, since ONNX misjudges a node."
    return Edit(UPDATE_DECLARATIONS, why, frames=frames) if frames else None


def declare_result(model: Model, facts: Facts) -> Edit | None:
    """For a rewritten model: also corrects its outputs, and tells axes of one name apart."""
    graphs = _without_false_notes(model, facts, fill_in=False)
    for graph in _outside_functions(model):
        outputs = tuple(_corrected(port, _fact(facts, port)) for port in graph.outputs)
        graphs[graph.id] = replace(graphs[graph.id], outputs=outputs)
    return _as_step(model, _with_names_apart(model.changed(graphs=graphs), facts))


def with_true_declarations(model: Model) -> Model:
    """A model from the middle of a history, declared as a result would be."""
    step = declare_result(model, Inference.settled(model, frozenset()).facts)
    return History(model, [step]).model_at(1) if step else model


def declared_in_last_step(history: History, variables: frozenset[str]) -> History:
    """For a run that is stopped: a step of its own would be one more than the user asked for."""
    model = history.model_at(len(history))
    update = declare_result(model, Inference.settled(model, variables).facts)
    if not (history.steps and update):
        return history
    *earlier, last = history.steps
    last = replace(last, frames={**last.frames, **update.frames})
    return History(history.original, (*earlier, last))


def _as_step(model: Model, graphs: Mapping[GraphId, Graph]) -> Edit | None:
    frames: dict[GraphId, Graph | None] = {
        old.id: new
        for old in model.graphs.values()
        if (new := graphs[old.id]).value_info != old.value_info or new.outputs != old.outputs
    }
    why = "The shapes that the file declares are brought in line with the proved ones."
    return Edit(UPDATE_DECLARATIONS, why, frames=frames) if frames else None


def _fact(facts: Facts, port: Port) -> Fact:
    return facts.get(port.name, NOTHING_KNOWN)


def _outside_functions(model: Model) -> list[Graph]:
    holders = (node for node in model.graph.nodes if node.attributes)
    return [model.graph, *(body for node in holders for body in nested_graphs(node, model.graphs))]


def _without_false_notes(model: Model, facts: Facts, *, fill_in: bool) -> dict[GraphId, Graph]:
    graphs = {}
    meanings: dict[str, Dim] = {}
    for port in (*model.graph.inputs, *model.graph.outputs):
        _names_agree(port, _fact(facts, port), meanings)
    for graph in model.graphs.values():
        notes = {
            name: port
            for name, port in graph.value_info.items()
            if not is_stale(port, fact := _fact(facts, port)) and _names_agree(port, fact, meanings)
        }
        outputs = graph.outputs
        if fill_in and graph.id == MAIN:
            outputs = tuple(_filled_in(port, _fact(facts, port)) for port in outputs)
        graphs[graph.id] = replace(graph, value_info=notes, outputs=outputs)
    return graphs


def is_stale(port: Port, fact: Fact) -> bool:
    if port.shape is None or fact.shape is None:
        return False
    return len(port.shape) != fact.rank or any(
        isinstance(declared, int) and declared != proved and not is_unknown(proved)
        for declared, proved in zip(port.shape, fact.shape, strict=True)
    )


def _is_proved(port: Port, fact: Fact) -> bool:
    if port.shape is None:
        return True
    pairs = zip(port.shape, fact.shape or (), strict=False)
    return len(port.shape) == fact.rank and all(a == b for a, b in pairs if isinstance(a, int))


def _named_sizes(port: Port, fact: Fact) -> Iterator[tuple[str, Dim]]:
    pairs = zip(port.shape or (), fact.shape or (), strict=False)
    return ((name, size) for name, size in pairs if isinstance(name, str))


def _names_agree(port: Port, fact: Fact, meanings: dict[str, Dim]) -> bool:
    """A name must keep its first meaning, at least where the inputs' axes of one name agree."""
    named = [(name, nominal(dim)) for name, dim in _named_sizes(port, fact) if not is_unknown(dim)]
    for name, dim in named:
        meanings.setdefault(name, dim)
    return all(meanings[name] == dim for name, dim in named)


def _filled_in(port: Port, fact: Fact) -> Port:
    if not port.dtype or fact.shape is None:
        return port
    declared = (
        port.shape if port.shape and len(port.shape) == fact.rank else [None] * len(fact.shape)
    )
    pairs = zip(declared, fact.shape, strict=True)
    shape = tuple(proved if isinstance(proved, int) else old for old, proved in pairs)
    return port if shape == port.shape else port.with_shape(shape)


def _corrected(port: Port, fact: Fact) -> Port:
    """Only a rank or a fixed size that no run can have is changed."""
    if port.shape is None or fact.shape is None:
        return port
    is_false = len(port.shape) != fact.rank or any(
        isinstance(declared, int) and isinstance(proved, int) and declared != proved
        for declared, proved in zip(port.shape, fact.shape, strict=True)
    )
    return _filled_in(port, fact) if is_false else port


def _with_names_apart(model: Model, facts: Facts) -> Mapping[GraphId, Graph]:
    """Where one name stands for sizes that may differ, inner tensors get a name for each size.

    The interface keeps its names. A runtime would hand them on from node to node, but prefers
    what the file declares.
    """
    graphs = _outside_functions(model)
    meanings = _meanings(graphs, facts)
    ambiguous = {name for name, sizes in meanings.items() if len(sizes) > 1}
    if not ambiguous:
        return model.graphs
    names = _Names(meanings, ambiguous)
    ports = {port.name for graph in graphs for port in (*graph.inputs, *graph.outputs)}
    changed = dict(model.graphs)
    for graph in graphs:
        notes = dict(graph.value_info)
        for node in graph.nodes:
            is_due = len(model.nodes) <= _MAX_DECLARED or _meets_names(node, ports, facts)
            for name in (name for name in node.outputs if name and name not in ports):
                fact, old = facts.get(name, NOTHING_KNOWN), notes.get(name)
                # A newer type may be declared only in a file of a newer IR version.
                is_new = is_due and fact.static_shape is None and fact.dtype in _FIRST_TYPES
                if fact.dtype and fact.shape and (old or is_new):
                    shape = tuple(map(names.of, fact.shape))
                    notes[name] = old.with_shape(shape) if old else Port.of(name, fact.dtype, shape)
                elif old and old.shape and ambiguous.intersection(old.shape):
                    notes[name] = old.with_shape(_without(old.shape, ambiguous))
        changed[graph.id] = replace(graph, value_info=notes)
    return changed


def _meanings(graphs: list[Graph], facts: Facts) -> dict[str, set[Dim]]:
    """The sizes that each name stands for. An output that no node reads hands on no name."""
    read = {name for graph in graphs for node in graph.nodes for name in node.inputs}
    meanings: defaultdict[str, set[Dim]] = defaultdict(set)
    for graph in graphs:
        outputs = (port for port in graph.outputs if graph.id != MAIN or port.name in read)
        for port in (*graph.inputs, *outputs, *graph.value_info.values()):
            for name, size in _named_sizes(port, _fact(facts, port)):
                meanings[name].add(size)
    return dict(meanings)


def _meets_names(node: Node, ports: set[str], facts: Facts) -> bool:
    """Whether a runtime could pass it a name of the interface, in a shape or in a list of sizes."""
    given = (facts.get(name, NOTHING_KNOWN) for name in node.inputs)
    return not ports.isdisjoint(node.inputs) or any(f.values and f.ints is None for f in given)


def _without(shape: DeclaredShape, names: set[str]) -> DeclaredShape:
    return tuple(None if size in names else size for size in shape)


class _Names:
    """One name for each size: the file's own if it means nothing else, or one like "batch#2"."""

    def __init__(self, meanings: Mapping[str, set[Dim]], ambiguous: set[str]) -> None:
        self._taken, self._count = set(meanings), 0
        self._names: dict[Dim, str] = {}
        for name in (name for name in meanings if name not in ambiguous):
            self._names.setdefault(next(iter(meanings[name])), name)

    def of(self, size: Dim) -> int | str:
        if isinstance(size, int):
            return size
        while size not in self._names:
            self._count += 1
            name = f"{str(nominal(size))[:_MAX_NAME]}#{self._count}"
            if name not in self._taken:
                self._names[size] = name
        return self._names[size]
