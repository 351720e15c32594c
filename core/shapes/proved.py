"""Shapes for figures and plans, which rest on the inputs' shapes and on no other declaration."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count

from graphwright.core.collector import collection_paused
from graphwright.core.model import MAIN, DeclaredShape, Model, Node, Port
from graphwright.core.shapes.fact import NOTHING_KNOWN, Fact
from graphwright.core.shapes.infer import Inference, InputShapes, infer_shapes

Facts = Mapping[str, Fact]
Static = tuple[int, ...]

_ROUNDS_OF_GUESSING = 8
"""A loop that reads another loop's result is reached one round later."""


def proved_shapes(model: Model, input_shapes: InputShapes | None = None) -> Facts:
    """A Fact for every tensor. The inputs of a Loop's or Scan's body are proved by induction.

    A carried value is assumed to have its first shape, and the body is inferred. The assumption
    stands if the body hands that shape on; otherwise it is dropped, with all that followed from it.
    """
    with collection_paused():
        facts = Inference(model, input_shapes).facts
        assumed: dict[str, Static] = {}
        refuted: set[str] = set()
        for done in count():
            found = dict(_body_inputs(model, facts, assumed))
            refuted.update(name for name, shape in assumed.items() if found.get(name) != shape)
            kept = {
                name: shape
                for name, shape in found.items()
                if name not in refuted and (name in assumed or done < _ROUNDS_OF_GUESSING)
            }
            if kept == assumed:
                break
            assumed = kept
            facts = Inference(declaring(model, assumed), input_shapes, believe_declared=True).facts
    return facts


def ranked_shapes(model: Model) -> Facts:
    """The proved shapes, and where not even a rank is proved, what follows from declared ranks.

    A declared size is never taken: a stale batch size would end up fixed in a new model.
    """
    proved = proved_shapes(model)
    if all(fact.shape is not None for fact in proved.values()):
        return proved
    ranks = {
        port.name: (None,) * len(port.shape)
        for graph in model.graphs.values()
        for port in (*graph.inputs, *graph.outputs, *graph.value_info.values())
        if port.shape is not None
    }
    ranked = infer_shapes(declaring(model, ranks))
    return {name: ranked[name] if fact.shape is None else fact for name, fact in proved.items()}


def declaring(model: Model, shapes: Mapping[str, DeclaredShape | None]) -> Model:
    """The model with no declared shape but these, and those of its own inputs."""

    def anew(port: Port) -> Port:
        return Port.of(port.name, port.dtype, shapes.get(port.name)) if port.dtype else port

    graphs = {
        graph.id: replace(
            graph,
            inputs=graph.inputs if graph.id == MAIN else tuple(map(anew, graph.inputs)),
            outputs=tuple(map(anew, graph.outputs)),
            value_info={name: anew(port) for name, port in graph.value_info.items()},
        )
        for graph in model.graphs.values()
    }
    return model.changed(graphs=graphs)


def _body_inputs(
    model: Model, facts: Facts, assumed: Mapping[str, Static]
) -> Iterator[tuple[str, Static]]:
    """Their shapes on the first turn, less the assumed ones that the body does not hand on."""

    def shape_of(name: str) -> Static | None:
        return facts.get(name, NOTHING_KNOWN).static_shape

    for body_id, node in model.owners.items():
        body = model.graphs[body_id]
        formal = [port.name for port in body.inputs]
        results = [port.name for port in body.outputs]
        if node.op == "Loop" and len(formal) >= 2:
            # ONNX Runtime makes the turn's number a scalar or a list of one, as the body asks.
            if body.inputs[0].shape in ((), (1,)):
                yield formal[0], (1,) * len(body.inputs[0].shape or ())
            first = [shape_of(name) for name in node.inputs[2:]]
            carried = list(zip(formal[2:], first, results[1:], strict=False))
            if body.inputs[1].shape in ((), (1,)) and results:
                carried.append((formal[1], (1,) * len(body.inputs[1].shape or ()), results[0]))
        elif node.op == "Scan" and model.opsets_of(node.graph).get("", 0) >= 9:
            axes = _scanned_axes(node)
            states = len(node.inputs) - len(axes)
            carried = list(zip(formal, map(shape_of, node.inputs[:states]), results, strict=False))
            for name, whole, axis in zip(formal[states:], node.inputs[states:], axes, strict=False):
                if (shape := shape_of(whole)) and -len(shape) <= axis < len(shape):
                    yield name, shape[:axis] + shape[axis:][1:]
        else:
            continue
        for name, shape, result in carried:
            if shape is not None and (name not in assumed or shape_of(result) == shape):
                yield name, shape


def _scanned_axes(scan: Node) -> tuple[int, ...]:
    scanned, axes = (scan.attributes.get(key) for key in ("num_scan_inputs", "scan_input_axes"))
    if isinstance(axes, tuple) and all(isinstance(axis, int) for axis in axes):
        return axes
    return (0,) * min(scanned, len(scan.inputs)) if isinstance(scanned, int) else ()
