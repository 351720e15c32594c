"""What a comparison of two models, layer by layer, found."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from graphwright.analysis.layerwise.pairing import Partner
from graphwright.analysis.layerwise.rounding import NumberFormat
from graphwright.core.model import Address, Model, NodeId
from graphwright.core.units import counted
from graphwright.runtime.compare.metrics import format_error
from graphwright.runtime.compare.verification import finite_or_none
from graphwright.runtime.inputs.supplied import Trial

_ROUNDED_TO = {"quantized": "quantization", "quantized weights": "the quantization of weights"}


@dataclass(frozen=True)
class NodeReference:
    id: NodeId
    address: Address
    op: str
    label: str

    @classmethod
    def of(cls, model: Model, node: NodeId) -> "NodeReference":
        return cls(node, model.address(node), model.nodes[node].op, model.nodes[node].label)

    def __str__(self) -> str:
        return f"node {self.address} ({self.op} {self.label!r})"


@dataclass(frozen=True)
class LayerError:
    """A pair of tensors, and the nodes that compute each from the pairs before it.

    Errors are relative L2 errors.
    """

    partner: Partner
    tensor_b: str
    node_a: NodeReference
    node: NodeReference
    """The one of B's nodes that does the layer's work, and not a conversion around it."""
    nodes_a: tuple[NodeId, ...]
    nodes_b: tuple[NodeId, ...]
    depth: int
    """In B."""
    error: float
    """When each model runs by itself."""
    inherited_error: float
    """The largest at the layer's inputs."""
    own_error: float | None
    """When B's layer is fed A's values. None if it does not run on them."""
    allowed_error: float | None
    """How much of its own error rounding explains."""
    number_format: NumberFormat
    clipped_share: float
    """Of its values, if a calibrated range that is too narrow explains its error."""
    differs: bool

    @property
    def tensor(self) -> str:
        """What A calls it."""
        return self.partner.name

    def to_json(self) -> dict[str, object]:
        return {
            "tensor": self.tensor,
            "tensor_b": self.tensor_b,
            "node": self.node.address,
            "op": self.node.op,
            "label": self.node.label,
            "node_a": self.node_a.address,
            "depth": self.depth,
            "error": finite_or_none(self.error),
            "own_error": finite_or_none(self.own_error),
            "inherited_error": finite_or_none(self.inherited_error),
            "allowed_error": self.allowed_error,
            "format": self.number_format,
            "clipped_share": self.clipped_share,
            "differs": self.differs,
        }


@dataclass(frozen=True)
class NonFinite:
    """A tensor that holds a NaN or an infinity, which is no mask."""

    kind: Literal["NaN", "overflow"]
    model: Literal["A", "B"]
    tensor: str
    node: NodeReference

    def __str__(self) -> str:
        return f"the first {self.kind} in {self.model} is made by {self.node}"

    def to_json(self) -> dict[str, object]:
        place = {"tensor": self.tensor, "node": self.node.address, "op": self.node.op}
        return {"kind": self.kind, "model": self.model, **place}


@dataclass(frozen=True, eq=False)
class LayerComparison:
    layers: tuple[LayerError, ...]
    """In B's running order."""
    trial: Trial = field(repr=False)
    non_finite: tuple[NonFinite, ...] = ()
    """The first in each model that has one."""

    @property
    def first_difference(self) -> LayerError | None:
        """The first layer that adds more error than rounding explains."""
        return next((layer for layer in self.layers if layer.differs), None)

    @property
    def by_own_error(self) -> list[LayerError]:
        """The layers that add any error, the worst first."""
        adding = (layer for layer in self.layers if layer.own_error)
        return sorted(adding, key=lambda layer: -(layer.own_error or 0))

    @property
    def findings(self) -> list[str]:
        """In sentences, the main one first."""
        return [*self._differences(), *map(str, self.non_finite)]

    def without_differences(self) -> "LayerComparison":
        """For models that are known to be equal, where no error of a layer can matter."""
        return replace(self, layers=tuple(replace(each, differs=False) for each in self.layers))

    def _differences(self) -> Iterator[str]:
        if first := self.first_difference:
            yield (
                f"the first difference is at B's {first.node}, in the tensor {first.tensor!r}: "
                f"its own error is {format_error(first.own_error or 0)}, "
                f"and it inherits {format_error(first.inherited_error)}"
            )
            if first.clipped_share:
                yield f"{first.clipped_share:.0%} of its values lie beyond the calibrated range"
            if others := sum(layer.differs for layer in self.layers) - 1:
                yield f"rounding does not explain {counted(others, 'later layer')} either"
        else:
            yield self._rounding()
        if unknown := sum(layer.own_error is None for layer in self.layers):
            yield f"{counted(unknown, 'layer')} of B did not run on A's values"

    def _rounding(self) -> str:
        judged = counted(sum(layer.own_error is not None for layer in self.layers), "paired layer")
        lossy = [layer for layer in self.by_own_error if layer.number_format != "float32"]
        if not lossy:
            return f"of {judged}, none adds more error than rounding explains"
        worst = lossy[0]
        cause = _ROUNDED_TO.get(worst.number_format, f"rounding to {worst.number_format}")
        return (
            f"of {judged}, none adds more error than {cause} explains; "
            f"B's {worst.node} adds the most, {format_error(worst.own_error or 0)}"
        )

    def to_json(self) -> dict[str, object]:
        first = self.first_difference
        return {
            "layers": [layer.to_json() for layer in self.layers],
            "layers_inputs": self.trial.label,
            "first_difference": first and first.to_json(),
            "non_finite": [each.to_json() for each in self.non_finite],
        }
