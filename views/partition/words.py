"""The phrases that the command and the page share."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby

from graphwright.analysis.partition.layout import Partitioning
from graphwright.analysis.partition.scope import labels_of
from graphwright.analysis.partition.summary import DeviceSummary, GroupSummary, SizeOffer
from graphwright.analysis.partition.support import Combination
from graphwright.core.model import MAIN, GraphId, Model, NodeId
from graphwright.core.targets import Rejection
from graphwright.core.units import counted
from graphwright.runtime.inputs.sizes import describe_symbols

REASONS = {
    "operator": "No such operator",
    "opset": "Opset",
    "type": "Type",
    "length": "Axis too long",
    "rank": "Rank",
    "attribute": "Attribute",
    "constant": "Input not constant",
    "shape": "Dynamic shape",
    "measured": "Not taken",
    "removed": "Removed",
}
_MOST_GAPS = 4


def headline(layouts: Mapping[GraphId, Partitioning], device: str | None) -> str:
    """As "13 regions on NNAPI, and 2 in bodies"."""
    count = len(layouts[MAIN].groups)
    main = f"{counted(count, 'region')} on {device}" if device else counted(count, "fusion group")
    inner = sum(len(layout.groups) for layout in layouts.values()) - count
    return f"{main}, and {inner:,} in bodies" if inner else main


def nodes_on_device(layout: Partitioning) -> str:
    return f"{len(layout.group_of):,} of {len(layout.dag):,}"


def group_name(model: Model, summary: GroupSummary) -> str:
    """Its number, and for one in a body where that is."""
    if summary.graph == MAIN:
        return str(summary.index)
    owner = model.owners[summary.graph]
    body = next(name for name, graph in owner.bodies.items() if graph == summary.graph)
    return f"{labels_of(model)(owner.id)}, {body}: {summary.index}"


def contents(model: Model, nodes: Iterable[NodeId], most: int = 5) -> str:
    """The commonest operators, each with its count."""
    counts = Counter(model.nodes[node].op_type for node in nodes)
    words = [op if count == 1 else f"{op} ×{count:,}" for op, count in counts.most_common(most)]
    return ", ".join([*words, "…"] if len(counts) > most else words)


def proof_line(model: Model, layout: Partitioning) -> str:
    """As "region 0 -> Softmax -> region 1"."""
    stops = [
        f"({contents(model, run, 2)})" if region is None else f"region {region}"
        for region, run in groupby(layout.proof, layout.group_of.get)
    ]
    if len(stops) > 2 * _MOST_GAPS + 1:
        stops[2 * _MOST_GAPS - 1 : -1] = ["…"]
    return " -> ".join(stops)


def prediction_sentence(measured: DeviceSummary, predicted: DeviceSummary) -> str:
    regions, missed = counted(predicted.regions, "region"), len(measured.mispredicted)
    verdict = f"is wrong on {counted(missed, 'node')}" if missed else "is right on every node"
    rejected = f"{counted(len(predicted.rejections), 'node')} on the CPU"
    return f"The prediction for {predicted.target.name}, {regions} and {rejected}, {verdict}."


def offer_sentence(offer: SizeOffer) -> str:
    admitted = counted(len(offer.admitted), "more node")
    return f"the device would take {admitted}, in {counted(offer.regions, 'region')} in all."


def combination_sentence(combination: Combination) -> str:
    *others, last = combination.ops
    saved = counted(combination.regions_saved, "region")
    return f"Taking {', '.join(others)} and {last} together would save {saved}."


@dataclass(frozen=True)
class Blame:
    """Something that keeps nodes off the device."""

    cause: str
    nodes: tuple[NodeId, ...]
    regions: int
    """How many there would be if the device took these nodes."""
    sentence: str


def blame_of(device: DeviceSummary) -> list[Blame]:
    """An operator is not to blame for nodes that fixed sizes would admit."""
    blamed, admitted = [], frozenset[NodeId]()
    if offer := device.offer:
        admitted, sizes = offer.admitted, describe_symbols(offer.dims)
        sentence = f"the device would take them with {sizes}"
        blamed.append(Blame("Dynamic axes", tuple(sorted(admitted)), offer.regions, sentence))
    for culprit in device.culprits:
        if left := [node for node in culprit.nodes if node not in admitted]:
            rejections = [device.rejections[node] for node in left]
            kinds = Counter(rejection.kind for rejection in rejections)
            why = max(rejections, key=lambda rejection: kinds[rejection.kind])
            cause = f"{culprit.op}: {REASONS[why.kind].lower()}"
            regions = device.regions - culprit.regions_saved
            blamed.append(Blame(cause, culprit.nodes, regions, why.sentence))
    return blamed


def reasons_line(rejections: Iterable[Rejection]) -> str:
    """As "dynamic shape 120, rank 4"."""
    counts = Counter(REASONS[rejection.kind].lower() for rejection in rejections)
    return ", ".join(f"{reason} {count:,}" for reason, count in counts.most_common())
