"""`graphwright.profile`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import TypeVar

from graphwright.analysis.cost import Costs
from graphwright.analysis.sized import SizedModel
from graphwright.core.io.load import Source, load
from graphwright.core.model import Address, NodeId
from graphwright.runtime.inputs.sizes import Dims, Shapes, Sizes
from graphwright.runtime.inputs.supplied import Inputs
from graphwright.runtime.session import RunError
from graphwright.runtime.timing import NodeTimes, profile_nodes

Amount = TypeVar("Amount", int, float)


@dataclass(frozen=True)
class Totals:
    """Of some nodes. An amount is None if it is known for none of them."""

    nodes: int
    flops: int | None
    parameters: int | None
    output_bytes: int | None
    seconds: float | None


@dataclass(frozen=True)
class ProfileResult:
    """A node of the main graph includes what runs inside it, in its bodies or its function."""

    costs: Costs = field(repr=False)
    times: NodeTimes | None = field(repr=False)
    """As ONNX Runtime's profiler measured them."""
    sizes: Sizes
    operators: Mapping[str, tuple[NodeId, ...]] = field(repr=False)
    """The main graph's nodes, less those that only store a constant."""
    addresses: Mapping[NodeId, Address] = field(repr=False)

    @property
    def seconds(self) -> Mapping[NodeId, float]:
        return self.times.seconds if self.times else {}

    def totals(self, nodes: Iterable[NodeId]) -> Totals:
        costs = {node: self.costs.nodes[node] for node in nodes}
        return Totals(
            len(costs),
            _sum_of_known(cost.flops for cost in costs.values()),
            _sum_of_known(cost.parameters for cost in costs.values()),
            _sum_of_known(cost.output_bytes for cost in costs.values()),
            _sum_of_known(self.seconds.get(node) for node in costs),
        )

    def by_operator(self) -> dict[str, Totals]:
        """Dearest first."""
        found = {op: self.totals(nodes) for op, nodes in self.operators.items()}
        ranked = sorted(found, key=lambda op: (-(found[op].seconds or 0), -(found[op].flops or 0)))
        return {op: found[op] for op in ranked}

    def to_json(self) -> dict[str, object]:
        op_of = {node: op for op, nodes in self.operators.items() for node in nodes}
        return {
            "nodes": [
                {
                    "node": address,
                    "op": op_of[node],
                    "flops": self.costs.nodes[node].flops,
                    "parameters": self.costs.nodes[node].parameters,
                    "output_bytes": self.costs.nodes[node].output_bytes,
                    "seconds": self.seconds.get(node),
                }
                for node, address in self.addresses.items()
            ],
            "operators": {op: asdict(totals) for op, totals in self.by_operator().items()},
            "flops": self.costs.flops,
            "flops_unknown": len(self.costs.unknown),
            "parameters": self.costs.parameters,
            "seconds": self.times.total if self.times else None,
            "sizes": self.sizes.to_json(),
            "notes": list(self.costs.notes),
        }


def _sum_of_known(amounts: Iterable[Amount | None]) -> Amount | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known[1:], known[0]) if known else None


def profile(
    model: Source,
    *,
    measure: bool = True,
    dims: Dims = None,
    shapes: Shapes = None,
    inputs: Inputs = (),
) -> ProfileResult:
    """Each node's FLOPs, parameters and output bytes and, with `measure`, its time on this CPU."""
    opened = load(model)
    if measure:
        opened.require_onnx("time")
    found = SizedModel(opened, dims, shapes, inputs, run="if quick")
    times = None
    if measure:
        try:
            times = profile_nodes(opened, dims=dims, shapes=shapes, inputs=inputs)
        except RunError as error:
            raise RunError(
                f"cannot time {opened.name}: {error}; --no-measure gives the other figures"
            ) from error
    nodes = [node for node in opened.graph.nodes if opened.is_plain or node.op != "Constant"]
    operators = defaultdict(list)
    for node in nodes:
        operators[node.op].append(node.id)
    return ProfileResult(
        found.costs,
        times,
        found.sizes,
        {op: tuple(ids) for op, ids in operators.items()},
        {node.id: opened.address(node.id) for node in nodes},
    )
