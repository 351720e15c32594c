"""What a rule may answer. A proposal only describes a change; the engine makes it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Union

import numpy as np

from graphwright.core.dtypes import Array
from graphwright.core.model import Graph, GraphId, Node, NodeId
from graphwright.core.tensor import Tensor

Value = Union[str, "New", "Output", Tensor, Array]
"""The name of a tensor in the graph, the result of a new node, or a new constant."""


@dataclass(frozen=True, eq=False)
class New:
    """A node that does not exist yet. As a value, it stands for its first output."""

    op: str
    inputs: tuple[Value | None, ...]
    settings: Mapping[str, Any]
    """Attributes, and inputs by name: the opset decides which of the two `axes` is."""
    output_count: int = 1
    left_out: tuple[int, ...] = ()
    """The places of optional outputs that it does not give."""
    source: NodeId | None = None
    """The one node that it stands for. Otherwise it stands for all that the change removes."""

    @property
    def outputs(self) -> list["Output"]:
        return [Output(self, index) for index in range(self.output_count)]


@dataclass(frozen=True)
class Output:
    node: New
    index: int


class _Operators:
    """`op.Transpose(x, perm=[1, 0])` describes a new node; `outputs=3` gives it three outputs."""

    def __getattr__(self, name: str) -> Callable[..., New]:
        if name.startswith("_"):
            raise AttributeError(name)

        def build(*inputs: Value | None, outputs: int = 1, **settings: Any) -> New:
            stated = {key: value for key, value in settings.items() if value is not None}
            return New(name, inputs, stated, outputs)

        return build


op = _Operators()


def rebuilt(node: Node, *inputs: Value | None, **settings: Any) -> New:
    """The same operator on other inputs, with some attributes changed, or dropped by None."""
    merged = {**node.attributes, **settings}
    stated = {key: value for key, value in merged.items() if value is not None}
    return New(node.op, inputs, stated, len(node.outputs))


def standing_for(node: Node, new: New) -> New:
    """For a change that remakes several nodes, each of which keeps its own name, pins and place."""
    return replace(new, source=node.id)


class Replace:
    """Compute the outputs of `old` another way. What nothing reads any longer disappears.

    `old` is a node, a tensor's name, or a list of them, and `by` has a value for each.
    The nodes in `absorbing` must be among those that disappear, or their work would be done
    twice. With `only_if_smaller`, the graph must end up with fewer nodes. `rounds` names the
    tensors at which a rule of the class "rounding" changes last bits, if they are not `old`.
    """

    def __init__(
        self,
        old: Node | str | Sequence[Node | str],
        by: Value | Sequence[Value],
        *,
        absorbing: Iterable[Node] = (),
        only_if_smaller: bool = False,
        rounds: Iterable[str] | None = None,
        why: str = "",
    ) -> None:
        values = list(by) if isinstance(by, list | tuple) else [by]
        if isinstance(old, Node):
            if isinstance(by, New):
                values = list(by.outputs)
            pairs = zip(old.outputs, values, strict=False)
        else:
            olds = [old] if isinstance(old, str) else old
            names = [one.output if isinstance(one, Node) else one for one in olds]
            pairs = zip(names, values, strict=True)
        self.values: dict[str, Any] = {name: _normal(value) for name, value in pairs if name}
        self.absorbing = tuple(absorbing)
        self.only_if_smaller = only_if_smaller
        self.rounds = tuple(self.values if rounds is None else rounds)
        self.why = why


def _normal(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return Tensor.of(value)
    return Output(value, 0) if isinstance(value, New) else value


@dataclass(frozen=True)
class Remove:
    """Delete what nothing reads."""

    nodes: Sequence[Node] = ()
    constants: Sequence[str] = ()
    functions: Sequence[GraphId] = ()
    why: str = ""


@dataclass(frozen=True)
class Inline:
    """Put the nodes of a branch or a function in the place of `node`."""

    node: Node
    body: Graph
    graphs: Mapping[GraphId, Graph]
    """Where the bodies nested in `body` are found."""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """The values of a function's attributes in this call."""
    why: str = ""


@dataclass(frozen=True)
class Unlock:
    """The change of options that would let a declined rewrite happen."""

    option: Literal["opset", "keep", "boundary", "enable", "target", "growth"]
    value: int | str | None = None
    """The opset to ask for, the tensor to let go of, or the rule to enable."""
    op: str = field(default="", compare=False)
    """The operator that the opset would bring in."""

    def describe(self) -> str:
        return {
            "opset": f"Raise the opset to {self.value}",
            "keep": f"Stop keeping {self.value}",
            "boundary": f"Remove the boundary at {self.value}",
            "enable": f"Enable {self.value}",
            "target": "Optimize without the target",
            "growth": "Let the file grow",
        }[self.option]


class Decline(Exception):  # noqa: N818 (It is an answer, not an error.)
    """The pattern is there, but the rewrite would be wrong or useless. Return it or raise it."""

    def __init__(self, reason: str, unlock: Unlock | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.unlock = unlock


Change = Replace | Remove | Inline
Proposal = Change | Decline | None
"""None means that the pattern is not there."""
