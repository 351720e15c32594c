"""Turns the nodes that a rule describes into real ones, spelt as the opset wants them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from graphwright.core import dtypes
from graphwright.core.model import DOMAIN_MARK, GraphId, Node
from graphwright.core.shapes.call import known
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.draft import Draft
from graphwright.passes.rewrite.proposal import Decline, New, Output, Unlock
from graphwright.passes.rewrite.validity import (
    VENDOR_OPSET,
    Signature,
    fault_in,
    first_opset_with,
    signature_of,
)


class Builder:
    def __init__(self, draft: Draft, graph: GraphId) -> None:
        self._draft = draft
        self._graph = graph
        self._opset = draft.editor.opset(graph)
        self._built: dict[New, Node] = {}
        self.stem = ""
        """New tensors are named after it."""
        self.wanted_names: dict[Output, str] = {}

    def name_of(self, value: object) -> str:
        if value is None:
            return ""
        if isinstance(value, str):
            if value and not self._draft.is_visible(value, self._graph):
                raise Decline(f"there is no tensor {value!r} in sight")
            return value
        if isinstance(value, Tensor | np.ndarray | np.generic):
            tensor = value if isinstance(value, Tensor) else Tensor.of(value)
            return self._draft.constant(tensor, self._graph, f"{self.stem}_constant")
        if not isinstance(value, New | Output):
            raise TypeError(f"{value!r} is neither a tensor's name, an array nor a new node")
        output = value if isinstance(value, Output) else Output(value, 0)
        self._build_with_ancestors(output.node)
        return self._built[output.node].outputs[output.index]

    def _build_with_ancestors(self, last: New) -> None:
        ordered: dict[New, None] = {}
        pending = [] if last in self._built else [last]
        while pending:
            inputs = _new_inputs(pending[-1])
            if unseen := [new for new in inputs if new not in self._built and new not in ordered]:
                pending.extend(reversed(unseen))
            else:
                ordered[pending.pop()] = None
        self._require_opset(ordered)
        for new in ordered:
            self._built[new] = self._build(new)

    def _require_opset(self, nodes: Iterable[New]) -> None:
        """A near miss names the opset that is enough for all of the nodes."""
        needs = []
        for new in nodes:
            needed = first_opset_with(new.op, frozenset(new.settings), self._opset)
            if needed is None:
                raise Decline(f"no opset from {self._opset} on has such a {new.op}")
            needs.append((needed, new.op))
        needed, op = max(needs, default=(0, ""))
        if needed > self._opset:
            reason = f"it would be {op}, which needs opset {needed}; the model has {self._opset}"
            raise Decline(reason, Unlock("opset", needed, op))

    def _build(self, new: New) -> Node:
        signature = known(signature_of(new.op, self._opset))
        values: list[object] = list(new.inputs)
        attributes = {}
        for key, setting in new.settings.items():
            try:
                if key in signature.attributes:
                    attributes[key] = _as_attribute(setting, signature.attributes[key])
                else:
                    index = signature.input_names.index(key)
                    values += [None] * (index + 1 - len(values))
                    values[index] = _as_input(setting)
            except (OverflowError, TypeError, ValueError) as error:
                raise Decline(f"{new.op} cannot take that as its {key}") from error
        inputs = [self.name_of(value) for value in values]
        while inputs and not inputs[-1]:
            inputs.pop()
        domain, _, op_type = new.op.rpartition(DOMAIN_MARK)
        if domain:
            self._import(new.op, domain)
        outputs = tuple(
            ""
            if output.index in new.left_out
            else self.wanted_names.get(output)
            or self._draft.fresh(f"{self.stem}_{op_type.lower()}")
            for output in new.outputs
        )
        node = Node(
            self._draft.new_id(), new.op, tuple(inputs), outputs, attributes, "", self._graph
        )
        if fault := fault_in(node, signature):
            raise Decline(f"in opset {self._opset}, {fault}")
        self._check_types(node, signature)
        self._draft.add(node)
        if new.source is not None:
            self._draft.sources[node.id] = new.source
        return node

    def _import(self, op: str, domain: str) -> None:
        """A vendor's operator needs its domain among the model's opsets."""
        editor = self._draft.editor
        if not editor.is_in_main(self._graph):
            raise Decline(f"{op} is not written inside a function; inline the functions first")
        opsets = editor.contents.header.opsets
        if domain not in opsets:
            self._draft.header["opsets"] = {**opsets, domain: VENDOR_OPSET}

    def _check_types(self, node: Node, signature: Signature) -> None:
        for index, name in enumerate(node.inputs):
            dtype = self._draft.fact(name).dtype
            if dtype and not signature.admits(index, dtype):
                kind = dtypes.type_name(dtype)
                raise Decline(f"in opset {self._opset}, {node.op} does not take {kind}")


def _new_inputs(new: New) -> Iterable[New]:
    for value in (*new.inputs, *new.settings.values()):
        if isinstance(value, New | Output):
            yield value if isinstance(value, New) else value.node


def _as_input(setting: Any) -> object:
    """Lists of axes and sizes are int64 wherever they are inputs."""
    is_integers = isinstance(setting, list | tuple | range | int)
    return Tensor.of(setting, dtypes.INT64) if is_integers else setting


def _as_attribute(setting: Any, expected: tuple[type, bool] | None) -> Any:
    kind, is_list = expected or (object, False)
    if kind is Tensor and not isinstance(setting, Tensor):
        return Tensor.of(setting)
    if kind not in (int, float):
        return tuple(setting) if is_list else setting
    if isinstance(setting, str | New | Output | Mapping):
        raise Decline("this opset takes a constant where the rewrite has a computed value")
    numbers: Any = setting.numpy().reshape(-1).tolist() if isinstance(setting, Tensor) else setting
    if is_list:
        return tuple(map(kind, numbers))
    number = numbers[0] if isinstance(setting, Tensor) else numbers
    # An attribute holds 32 bits, and must compare equal after the file is read again.
    return float(np.float32(number)) if kind is float else int(number)
