"""A device's limits, and why it turns a node down."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from graphwright.core import dtypes
from graphwright.core.model import DOMAIN_MARK
from graphwright.core.operators import default_attributes, is_too_new, standard_operators
from graphwright.core.shapes.call import Call

RejectionKind = Literal[
    "operator",
    "opset",
    "type",
    "rank",
    "length",
    "attribute",
    "constant",
    "shape",
    "measured",
    "removed",
]


@dataclass(frozen=True, slots=True)
class Rejection:
    kind: RejectionKind
    sentence: str


@dataclass(frozen=True)
class Limits:
    """What a device asks of a node whose operator it has. None is no limit."""

    types: frozenset[int] | None = None
    """Of the data input."""
    ranks: frozenset[int] | None = None
    """Of the data input."""
    data_input: int = 0
    max_rank: int | None = None
    """Of every input."""
    max_output_rank: int | None = None
    max_length: int | None = None
    """Of any axis of any input, where it is known."""
    opsets: tuple[int, int] | None = None
    """The first and the last in which it has the standard's operators."""
    static_shapes: bool = False
    constant_inputs: frozenset[int] = frozenset()
    attributes: Mapping[str, tuple[int | float | str, ...]] = field(default_factory=dict)
    """The values that each attribute may have."""


@dataclass(frozen=True)
class Target:
    """Which nodes a device can run. What follows from it is a prediction."""

    name: str
    operators: frozenset[str]
    lists_unsupported: bool = False
    """Whether `operators` are the ones that the device lacks."""
    limits: Limits = Limits()
    operator_limits: Mapping[str, Limits] = field(default_factory=dict)
    """Each replaces `limits` for one operator."""
    source: str = ""
    version: str = ""
    """Where the facts come from, and from which release."""
    deprecated: str = ""
    """Why the device should no longer be chosen."""
    runtime_folds: bool = False
    """Whether the device sees a model only after ONNX Runtime's basic optimizations."""

    def limits_of(self, op: str) -> Limits:
        return self.operator_limits.get(op, self.limits)

    def has_operator(self, op: str) -> bool:
        return (op in self.operators) != self.lists_unsupported

    def lists(self, op: str) -> bool:
        """Whether it names the operator as supported. Only then may a pass write a vendor's.

        A target that lists what it lacks has not heard of most vendors' operators.
        """
        return op in self.operators and not self.lists_unsupported

    @cached_property
    def has_whole_standard(self) -> bool:
        """Whether it lists every standard operator, as a complete runtime does."""
        return all(map(self.lists, standard_operators()))

    @property
    def needs_shapes(self) -> bool:
        """Whether anything but its operator can keep a node off the device."""
        every = (self.limits, *self.operator_limits.values())
        return any(replace(each, opsets=None) != Limits() for each in every)

    def operator_rejection(self, op: str, opset: int) -> Rejection | None:
        if not self.has_operator(op):
            return Rejection("operator", f"{self.name} has no {op}")
        if op != "Constant" and is_too_new(op, opset):
            return Rejection("operator", f"{self.name} is not known to run {op} of opset {opset}")
        first, last = self.limits_of(op).opsets or (opset, opset)
        if opset and DOMAIN_MARK not in op and not first <= opset <= last:
            served = f"only in opsets {first} to {last}, and this is opset {opset}"
            return Rejection("opset", f"{self.name} runs {op} {served}")
        return None

    def rejection(self, call: Call, folded: Container[str] = ()) -> Rejection | None:
        """Why the device cannot run a node, or None if it can.

        `folded` are further tensors that count as constants. A dynamic shape is named last,
        since fixing a size helps only where nothing else is wrong.
        """
        op = call.node.op
        if op == "Constant":  # Only a way to store a weight.
            return None
        if missing := self.operator_rejection(op, call.opset):
            return missing
        for kind, demand in _unmet_demands(call, self.limits_of(op), folded):
            return Rejection(kind, f"{self.name} runs {op} only {demand}")
        return None


def _unmet_demands(
    call: Call, limits: Limits, folded: Container[str]
) -> Iterator[tuple[RejectionKind, str]]:
    inputs = [
        (index, name, call.fact(index)) for index, name in enumerate(call.node.inputs) if name
    ]
    data_name, data = call.node.input(limits.data_input), call.fact(limits.data_input)

    if limits.types is not None and data.dtype and data.dtype not in limits.types:
        allowed = _any_of(sorted(map(dtypes.type_name, limits.types)))
        yield "type", f"on {allowed}, and {data_name!r} is {dtypes.type_name(data.dtype)}"
    if limits.ranks is not None and data.rank is not None and data.rank not in limits.ranks:
        allowed = _any_of(sorted(limits.ranks))
        yield "rank", f"at rank {allowed}, and {data_name!r} has rank {data.rank}"
    for _, name, fact in inputs:
        if limits.max_rank is not None and (fact.rank or 0) > limits.max_rank:
            yield "rank", f"up to rank {limits.max_rank}, and {name!r} has rank {fact.rank}"
    for name in call.node.outputs:
        rank = call.facts[name].rank if name in call.facts else None
        if limits.max_output_rank is not None and (rank or 0) > limits.max_output_rank:
            yield "rank", f"with results up to rank {limits.max_output_rank}, and this has {rank}"
    for _, name, fact in inputs:
        longest = max((size for size in fact.shape or () if isinstance(size, int)), default=0)
        if limits.max_length is not None and longest > limits.max_length:
            yield "length", f"on axes up to {limits.max_length:,}, and {name!r} has {longest:,}"
    for attribute, values in limits.attributes.items():
        defaults = default_attributes(call.node.op_type, call.opset, call.node.domain)
        value = call.attribute(attribute, defaults.get(attribute))
        if value is not None and value not in values:
            allowed = _any_of(values)
            yield "attribute", f"with {attribute} {allowed}, and here it is {value}"
    for index, name, fact in inputs:
        is_constant = fact.constant is not None or fact.ints is not None or name in folded
        if index in limits.constant_inputs and not is_constant:
            yield "constant", f"when input {index} is a constant, and {name!r} is not"
    for _, name, fact in inputs:
        if limits.static_shapes and fact.static_shape is None:
            shape = "of unknown rank" if fact.shape is None else fact.describe()
            yield "shape", f"on static shapes, and {name!r} is {shape}"


def _any_of(choices: Iterable[object]) -> str:
    *others, last = [str(choice) for choice in choices] or ["none"]
    return f"{', '.join(others)} or {last}" if others else last
