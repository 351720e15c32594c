"""A partition with its figures: what fusing would save, or what a device would cost."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from graphwright.analysis.partition.assumed import as_assumed, folded_tensors
from graphwright.analysis.partition.deployed import predict_support
from graphwright.analysis.partition.layout import Partitioning
from graphwright.analysis.partition.regions import find_regions
from graphwright.analysis.partition.scope import Group
from graphwright.analysis.partition.support import (
    Combination,
    Culprit,
    Support,
    find_combination,
    rank_culprits,
)
from graphwright.analysis.partition.traffic import (
    TensorBytes,
    boundaries_of,
    crossing_tensors,
    known_bytes,
    saved_bytes,
    touched_by,
)
from graphwright.core.model import MAIN, GraphId, Model, NodeId
from graphwright.core.targets import Rejection, Target
from graphwright.runtime.concrete import ConcreteTensor
from graphwright.runtime.inputs.sizes import Sizes


@dataclass(frozen=True)
class GroupSummary:
    graph: GraphId
    index: int
    """Among the groups of its graph."""
    nodes: Group
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    input_bytes: int
    """Without the weights."""
    output_bytes: int
    saved_bytes: int
    """Of memory traffic, if the group ran as one kernel."""


@dataclass(frozen=True)
class FusionSummary:
    """A prediction for a back end that makes one kernel of each group. A body counts once."""

    kernels_before: int
    kernels_after: int
    traffic_bytes: int
    """What the nodes read and write when each runs apart."""
    saved_bytes: int
    unsized: tuple[str, ...]
    """Tensors that the figures leave out, since their size is unknown."""


@dataclass(frozen=True)
class SizeOffer:
    """What fixing the dynamic axes would do."""

    dims: Mapping[str, int]
    admitted: frozenset[NodeId]
    regions: int


@dataclass(frozen=True)
class DeviceSummary:
    """What a device takes, as predicted or as measured. Figures are of the main graph."""

    target: Target
    assumed: Model = field(repr=False)
    """The model as the target was asked about it, with the given sizes fixed."""
    rejections: Mapping[NodeId, Rejection]
    """In bodies too."""
    proof: tuple[NodeId, ...]
    """A path that enters the device once for each region, so that no fewer will do."""
    culprits: tuple[Culprit, ...]
    combination: Combination | None
    """Set if it saves more than any one operator."""
    crossing: Mapping[str, int | None]
    """The tensors that pass between the CPU and the device, with their bytes."""
    offer: SizeOffer | None
    regions: int
    removed: frozenset[NodeId]
    """Nodes that the runtime folds or drops first. They are shown on their neighbours' side."""
    provider: str = ""
    """Set if this was measured."""
    prediction: "DeviceSummary | None" = None
    """Beside a measurement, where there is a target."""

    @property
    def mispredicted(self) -> frozenset[NodeId]:
        """The nodes that the provider has put on another side than the prediction."""
        predicted = self.prediction or self
        return frozenset(self.rejections.keys() ^ predicted.rejections.keys()) - self.removed

    @property
    def crossing_bytes(self) -> int:
        return known_bytes(self.crossing, self.crossing)

    @property
    def unsized(self) -> tuple[str, ...]:
        return tuple(name for name, size in self.crossing.items() if size is None)


def summarize_groups(
    model: Model, layouts: Mapping[GraphId, Partitioning], tensor_bytes: TensorBytes
) -> tuple[GroupSummary, ...]:
    summaries = []
    for graph, layout in layouts.items():
        dag, fed = layout.dag, set(layout.dag.inputs)
        for index, boundary in enumerate(boundaries_of(dag, layout.groups)):
            group = layout.groups[index]
            inputs = tuple(name for name in boundary.inputs if not _is_made_up(model, name))
            varying = (name for name in inputs if name in fed or name in dag.producer)
            summaries.append(
                GroupSummary(
                    graph,
                    index,
                    group,
                    inputs,
                    boundary.outputs,
                    input_bytes=known_bytes(varying, tensor_bytes),
                    output_bytes=known_bytes(boundary.outputs, tensor_bytes),
                    saved_bytes=saved_bytes(dag, group, boundary, tensor_bytes),
                )
            )
    return tuple(summaries)


def _is_made_up(model: Model, name: str) -> bool:
    """The sources of a plain graph read an input that its file does not have."""
    return model.is_plain and name == model.graph.inputs[0].name


def summarize_fusion(
    layouts: Mapping[GraphId, Partitioning],
    groups: tuple[GroupSummary, ...],
    tensor_bytes: TensorBytes,
) -> FusionSummary:
    dags = [layout.dag for layout in layouts.values()]
    touched = [name for dag in dags for name in touched_by(dag, dag.order)]
    kernels = sum(map(len, dags))
    return FusionSummary(
        kernels_before=kernels,
        kernels_after=kernels - sum(len(group.nodes) - 1 for group in groups),
        traffic_bytes=known_bytes(touched, tensor_bytes),
        saved_bytes=sum(group.saved_bytes for group in groups),
        unsized=tuple(dict.fromkeys(name for name in touched if tensor_bytes.get(name) is None)),
    )


def summarize_device(
    model: Model,
    target: Target,
    support: Support,
    layouts: Mapping[GraphId, Partitioning],
    sizes: Sizes,
    given: Sizes,
    tensors: Mapping[str, ConcreteTensor],
) -> DeviceSummary:
    """`model` is as assumed."""
    main = layouts[MAIN]
    rejections = {
        node: support.rejections[node]
        for layout in layouts.values()
        for node in layout.dag.order
        if node in support.rejections and node not in support.removed
    }
    folded = folded_tensors(model, {}) if support.removed else set()
    crossing = (
        name
        for name in crossing_tensors(main.dag, support.rejections)
        if not _is_made_up(model, name) and name not in folded
    )
    culprits = rank_culprits(main.dag, support, len(main.groups))
    return DeviceSummary(
        target,
        model,
        rejections,
        main.proof,
        culprits,
        find_combination(main, support, culprits[0].regions_saved if culprits else 0),
        {name: tensors[name].bytes for name in crossing},
        _offer(model, target, main, rejections, sizes, given, tensors),
        len(main.groups),
        support.removed,
    )


def _offer(
    model: Model,
    target: Target,
    main: Partitioning,
    rejections: Mapping[NodeId, Rejection],
    sizes: Sizes,
    given: Sizes,
    tensors: Mapping[str, ConcreteTensor],
) -> SizeOffer | None:
    """It is tried, not guessed: a fixed size may make a shape static, or a Reshape's constant."""
    dims = {name: size for name, size in sizes.symbols.items() if name not in given.symbols}
    if not dims or not any(r.kind in ("shape", "constant", "rank") for r in rejections.values()):
        return None
    still_rejected = predict_support(as_assumed(model, sizes, tensors), target)[0].rejections
    admitted = frozenset(rejections.keys() - still_rejected.keys())
    if not admitted:
        return None
    return SizeOffer(dims, admitted, len(find_regions(main.dag, still_rejected).groups))
