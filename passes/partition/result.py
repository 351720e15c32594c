"""What `partition` returns."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from graphwright.analysis.partition.explain import Explanation, explain_apart, splits_of
from graphwright.analysis.partition.layout import Partitioning
from graphwright.analysis.partition.scope import Group, labels_of
from graphwright.analysis.partition.summary import DeviceSummary, FusionSummary, GroupSummary
from graphwright.analysis.partition.traffic import TensorBytes
from graphwright.core.errors import InputError
from graphwright.core.lookup import node_named
from graphwright.core.model import MAIN, Address, GraphId, NodeId
from graphwright.passes.contract import Result
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.inputs.sizes import Sizes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PartitionResult(Result):
    """Exactly one of `fusion` and `device` is set.

    `model` has each group as a local function. Where only the groups were asked for, it is the
    original.
    """

    layouts: Mapping[GraphId, Partitioning]
    summaries: tuple[GroupSummary, ...]
    """Of every group: those of the main graph, then those of the bodies."""
    tensor_bytes: TensorBytes
    sizes: Sizes
    fusion: FusionSummary | None = None
    device: DeviceSummary | None = None
    is_wrapped: bool = False
    split_verification: Verification | None = None

    @property
    def groups(self) -> tuple[Group, ...]:
        """The fusion groups, or the device's regions, of the main graph."""
        return self.layouts[MAIN].groups

    def explain(self, first: NodeId | str, second: NodeId | str) -> Explanation:
        """Why two neighbours are apart. Each is an id, a node's name or its output's name."""
        one, other = self._node(first), self._node(second)
        graph = self.original.nodes[one].graph
        if graph not in self.layouts:
            raise InputError("those nodes lie in a function, or in a body that runs as a whole")
        return explain_apart(self.layouts[graph], one, other, labels_of(self.original))

    def _node(self, named: NodeId | str) -> NodeId:
        model = self.original
        if isinstance(named, int) and named in model.nodes:
            return named
        return node_named(model, str(named), model.nodes.values(), by_index=True).id

    def to_json(self) -> dict[str, Any]:
        result = super().to_json() if self.is_wrapped else {}
        result |= {
            "mode": "fusion" if self.fusion else "regions",
            "groups": [self._addresses(group) for group in self.groups],
            "body_groups": [self._addresses(s.nodes) for s in self.summaries if s.graph != MAIN],
            "boundaries": [
                {"inputs": list(summary.inputs), "outputs": list(summary.outputs)}
                for summary in self.summaries[: len(self.groups)]
            ],
            "apart": [self._addresses(edge) for edge in splits_of(self.layouts[MAIN])],
            "sizes": self.sizes.to_json(),
            "notes": list(self.notes),
        }
        if self.fusion:
            result |= _fusion_json(self.fusion)
        if self.device:
            result |= self._device_json(self.device)
        if (split := self.split_verification) is not None:
            result["verified"] = split.equal and result.get("verified", True)
            result["split_verification"] = split.to_json()
        return result

    def explanation_json(self, explanation: Explanation) -> dict[str, object]:
        return {
            "nodes": self._addresses((explanation.producer, explanation.reader)),
            "reason": explanation.reason,
            "sentence": explanation.sentence,
            "path": [self._addresses(edge) for edge in explanation.path],
        }

    def _device_json(self, device: DeviceSummary) -> dict[str, object]:
        model, target, offer = self.original, device.target, device.offer
        rejected: dict[str, list[object]] = {"rejected": [], "body_rejected": []}
        for node, rejection in device.rejections.items():
            rejected["rejected" if model.nodes[node].graph == MAIN else "body_rejected"].append(
                {
                    "node": model.address(node),
                    "op": model.nodes[node].op,
                    "reason": rejection.kind,
                    "sentence": rejection.sentence,
                    "admitted_by_dims": bool(offer and node in offer.admitted),
                }
            )
        return {
            "target": {"name": target.name, "source": target.source, "version": target.version},
            "provider": device.provider or None,
            "prediction": device.prediction and self._prediction_json(device, device.prediction),
            "removed": self._addresses(sorted(device.removed)),
            "proof": self._addresses(device.proof),
            "crossing_bytes": device.crossing_bytes,
            "crossing": dict(device.crossing),
            "culprits": [
                {"op": each.op, "nodes": len(each.nodes), "regions_saved": each.regions_saved}
                for each in device.culprits
            ],
            "combination": device.combination and asdict(device.combination),
            **rejected,
            "offer": offer
            and {"dims": dict(offer.dims), "admits": len(offer.admitted), "regions": offer.regions},
        }

    def _prediction_json(self, device: DeviceSummary, predicted: DeviceSummary) -> object:
        return {
            "target": predicted.target.name,
            "regions": predicted.regions,
            "rejected": self._addresses(predicted.rejections),
            "mispredicted": self._addresses(sorted(device.mispredicted)),
        }

    def _addresses(self, nodes: Iterable[NodeId]) -> list[Address]:
        return [self.original.address(node) for node in nodes]


def _fusion_json(fusion: FusionSummary) -> dict[str, object]:
    return {
        "kernels_before": fusion.kernels_before,
        "kernels_after": fusion.kernels_after,
        "predicted_traffic_bytes": fusion.traffic_bytes,
        "predicted_saved_bytes": fusion.saved_bytes,
        "unsized_tensors": list(fusion.unsized),
    }
