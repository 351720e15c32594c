"""Declares the tensors at which a model is cut."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import onnx

from graphwright.core.io.encode import encode
from graphwright.core.model import Model, Node, Port
from graphwright.core.operators import UNARY, schema_of
from graphwright.core.shapes.dims import declared_size
from graphwright.core.shapes.fact import MAX_VALUES, Fact
from graphwright.core.shapes.proved import declaring, proved_shapes
from graphwright.core.tensor import Tensor
from graphwright.runtime.concrete import measure_tensors
from graphwright.runtime.inputs.feeds import PLANS
from graphwright.runtime.inputs.sizes import given_sizes
from graphwright.runtime.inputs.supplied import Inputs, read_inputs
from graphwright.runtime.session import RunError

_KEEPING_RANK = UNARY | {"Clip", "Hardmax", "LayerNormalization", "LogSoftmax", "Softmax"}


def declare_tensors(
    model: Model, names: Iterable[str], inputs: Inputs = (), facts: Mapping[str, Fact] | None = None
) -> dict[str, Port]:
    """Ports for tensors of the main graph. One whose type nothing tells is left out.

    Only what holds for every input is declared, so a piece takes whatever the model took. Each
    source is asked for what the earlier ones left open: our shapes, ONNX's, runs, and the readers.
    """
    return _Declarer(model, facts or proved_shapes(model)).declare(list(names), inputs)


def port_of(name: str, fact: Fact) -> Port | None:
    if not fact.dtype or fact.shape is None:
        return None
    return Port.of(name, fact.dtype, tuple(map(declared_size, fact.shape)))


class _Declarer:
    def __init__(self, model: Model, facts: Mapping[str, Fact]) -> None:
        self._model, self._facts = model, facts

    def declare(self, names: Sequence[str], inputs: Inputs) -> dict[str, Port]:
        ports = {name: port for name in names if (port := self._inferred(name))}
        if unsettled := [name for name in names if name not in ports]:
            ports |= self._observed(unsettled, inputs)
        for name in names:
            if name not in ports and (dtype := self._implied_types.get(name)):
                ports[name] = _of_rank(name, dtype, self._implied_ranks.get(name))
        return ports

    def _inferred(self, name: str) -> Port | None:
        if proved := port_of(name, self._facts[name]):
            return proved
        port = self._inferred_by_onnx.get(name)
        lacks_rank = port is not None and port.dtype and port.shape is None
        return None if lacks_rank else port

    @cached_property
    def _inferred_by_onnx(self) -> Mapping[str, Port]:
        """ONNX also follows sequences, optionals, loops and function calls, which we do not."""
        bare = declaring(self._model, {})
        try:
            graph = onnx.shape_inference.infer_shapes(encode(bare, _without_weights)).graph
        except onnx.shape_inference.InferenceError:  # As for a domain that is not imported.
            return {}
        infos = (*graph.value_info, *graph.output)
        ports = (Port.from_proto(info) for info in infos if info.type.WhichOneof("value"))
        return {port.name: _without_sizes(port) for port in ports}

    def _observed(self, names: Collection[str], inputs: Inputs) -> dict[str, Port]:
        """A rank counts if it is the same on generated inputs of many sizes, and on the user's."""
        model, runs = self._model, []
        types = {name: self._facts[name].dtype for name in names}
        supplied = read_inputs(model, inputs)
        for trials in [[], supplied] if supplied else [[]]:
            with suppress(RunError):
                runs += measure_tensors(model, given_sizes(model), trials, types, len(PLANS))
        ports = {}
        for name in names if runs else ():
            ranks = {len(run[name].shape or ()) for run in runs}
            if dtype := runs[0][name].dtype:
                ports[name] = _of_rank(name, dtype, ranks.pop() if len(ranks) == 1 else None)
        return ports

    @cached_property
    def _implied_types(self) -> Mapping[str, int]:
        """What a custom operator returns may follow from its readers, as a Relu keeps its type."""
        model = self._model
        alike = [names for node in model.graph.nodes for names in _of_one_type(node, model.opset)]
        types = {name: port.dtype for name, port in self._inferred_by_onnx.items() if port.dtype}
        types |= {name: fact.dtype for name, fact in self._facts.items() if fact.dtype}
        return _spread(types, alike)

    @cached_property
    def _implied_ranks(self) -> Mapping[str, int]:
        nodes = (node for node in self._model.graph.nodes if node.op in _KEEPING_RANK)
        alike = [[node.input(0), node.output] for node in nodes]
        # Only where the model cannot be run is the file's word taken for a rank.
        graph = self._model.graph
        declared = (*graph.value_info.values(), *graph.outputs, *self._inferred_by_onnx.values())
        return _spread({p.name: len(p.shape) for p in declared if p.shape is not None}, alike)


def _spread(known: Mapping[str, int], alike: Iterable[Sequence[str]]) -> dict[str, int]:
    """What is known of one tensor holds for those that are alike, and so on from them."""
    neighbours: dict[str, set[str]] = {}
    for names in alike:
        for name in names[1:]:
            neighbours.setdefault(names[0], set()).add(name)
            neighbours.setdefault(name, set()).add(names[0])
    found, pending = dict(known), list(known)
    for name in pending:  # The list grows as we go.
        reached = neighbours.get(name, set()).difference(found)
        found.update(dict.fromkeys(reached, found[name]))
        pending += reached
    return found


def _of_one_type(node: Node, opset: int) -> Iterable[list[str]]:
    """The node's tensors, grouped by the type variable that its schema gives them."""
    schema = schema_of(node.op, opset) if node.is_standard and not node.bodies else None
    if schema is None:
        return ()
    by_variable: dict[str, list[str]] = {}
    for names, formals in ((node.inputs, schema.inputs), (node.outputs, schema.outputs)):
        for name, formal in zip(names, formals, strict=False):
            if name:
                by_variable.setdefault(formal.type_str, []).append(name)
    return by_variable.values()


def _of_rank(name: str, dtype: int, rank: int | None) -> Port:
    return Port.of(name, dtype, None if rank is None else (None,) * rank)


def _without_weights(tensor: Tensor) -> onnx.TensorProto:
    return tensor.to_proto() if tensor.size <= MAX_VALUES else tensor.header()


def _without_sizes(port: Port) -> Port:
    """ONNX takes axes of one name to be equal, which nothing proves."""
    return port if port.shape is None else port.with_shape((None,) * len(port.shape))
