"""A model at a glance: its interface, operators, parameters, FLOPs and size."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from graphwright.analysis.describe import describe_flops, describe_port
from graphwright.analysis.repeats.blocks import Repeats
from graphwright.analysis.repeats.check import check_repeats
from graphwright.analysis.repeats.find import find_repeats
from graphwright.analysis.sized import SizedModel
from graphwright.analysis.violations import require_none
from graphwright.core.io.save import file_bytes
from graphwright.core.model import Address, NodeId
from graphwright.runtime.inputs.sizes import Sizes


@dataclass(frozen=True)
class Info:
    name: str
    inputs: tuple[tuple[str, str], ...]
    """Names and types of what must be fed."""
    optional_inputs: tuple[tuple[str, str], ...]
    """Inputs that have a default."""
    outputs: tuple[tuple[str, str], ...]
    operators: Mapping[str, int]
    """Commonest first. Like `nodes`, it covers bodies and functions, and leaves out Constant."""
    nodes: int
    parameters: int
    flops: int
    """At `sizes`, and without the `flops_unknown` nodes that could not be counted."""
    flops_unknown: int
    weight_bytes: int
    file_bytes: int
    opsets: Mapping[str, int]
    ir_version: int
    sizes: Sizes
    notes: tuple[str, ...] = ()
    repeats: Repeats = field(default_factory=Repeats)
    addresses: Mapping[NodeId, Address] = field(default_factory=dict)
    """What JSON calls the nodes of `repeats`."""

    @property
    def flops_text(self) -> str:
        return describe_flops(self.flops, self.flops_unknown)

    def to_json(self) -> dict[str, object]:
        def ports(listed: tuple[tuple[str, str], ...]) -> list[dict[str, str]]:
            return [{"name": name, "type": kind} for name, kind in listed]

        return {
            "name": self.name,
            "inputs": ports(self.inputs),
            "optional_inputs": ports(self.optional_inputs),
            "outputs": ports(self.outputs),
            "operators": dict(self.operators),
            "nodes": self.nodes,
            "parameters": self.parameters,
            "flops": None if self.flops_unknown and not self.flops else self.flops,
            "flops_unknown": self.flops_unknown,
            "weight_bytes": self.weight_bytes,
            "file_bytes": self.file_bytes,
            "opsets": dict(self.opsets),
            "ir_version": self.ir_version,
            "sizes": self.sizes.to_json(),
            "notes": list(self.notes),
            "repeats": [
                [[self.addresses[node] for node in copy] for copy in block.copies]
                for block in self.repeats.blocks
            ],
        }


def summarize(sized: SizedModel) -> Info:
    model, costs, repeats = sized.model, sized.costs, find_repeats(sized.model)
    require_none(check_repeats(model, repeats), "the repeated blocks")
    required = {port.name for port in model.required_inputs}
    inputs = [(port.name, describe_port(port)) for port in model.graph.inputs if not model.is_plain]
    ops = (node.op for node in model.nodes.values() if model.computes(node))
    return Info(
        name=model.name,
        inputs=tuple(port for port in inputs if port[0] in required),
        optional_inputs=tuple(port for port in inputs if port[0] not in required),
        outputs=tuple((port.name, describe_port(port)) for port in model.graph.outputs),
        operators=dict(Counter(ops).most_common()),
        nodes=model.node_count,
        parameters=costs.parameters,
        flops=costs.flops,
        flops_unknown=len(costs.unknown),
        weight_bytes=costs.weight_bytes,
        file_bytes=file_bytes(model),
        opsets={domain or "ai.onnx": version for domain, version in model.opsets.items()},
        ir_version=model.ir_version,
        sizes=sized.sizes,
        notes=costs.notes,
        repeats=repeats,
        addresses={n: model.address(n) for b in repeats.blocks for c in b.copies for n in c},
    )
