"""A model's regions on a device: predicted for a target, or measured on a provider."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from graphwright.analysis.partition.assumed import as_assumed
from graphwright.analysis.partition.deployed import measured_support, predict_support
from graphwright.analysis.partition.layout import Partitioning, lay_out_regions
from graphwright.analysis.partition.summary import DeviceSummary, summarize_device
from graphwright.analysis.partition.support import Support
from graphwright.analysis.sized import SizedModel
from graphwright.core.model import GraphId, Model
from graphwright.core.targets import Target
from graphwright.core.units import counted
from graphwright.runtime.inputs.sizes import given_sizes
from graphwright.runtime.placement import measure_placement


@dataclass(frozen=True)
class DeviceRegions:
    layouts: Mapping[GraphId, Partitioning]
    summary: DeviceSummary
    notes: tuple[str, ...]


def predict_regions(sized: SizedModel, target: Target, *, as_written: bool) -> DeviceRegions:
    """A split is `as_written`, since the runtime could not fold across its pieces."""
    notes = [f"{target.name} is deprecated: {target.deprecated}"] if target.deprecated else []
    if as_written and target.runtime_folds:
        notes.append("a split cuts the model as written; optimize it first for fewer regions")
        target = replace(target, runtime_folds=False)
    model = sized.model
    if target.needs_shapes and not model.is_plain:
        model = as_assumed(model, given_sizes(model, sized.dims, sized.shapes), sized.tensors)
    support, note = predict_support(model, target)
    return _summarized(sized, model, target, support, [*notes, note])


def measure_regions(sized: SizedModel, provider: str, target: Target | None) -> DeviceRegions:
    """The provider gets the model with the given sizes fixed, as the prediction assumes."""
    model = sized.model
    model.require_onnx("ask a provider about")
    if sized.dims or sized.shapes:
        model = as_assumed(model, given_sizes(model, sized.dims, sized.shapes), {})
    placement = measure_placement(model, provider)
    predicted = predict_regions(sized, target, as_written=False).summary if target else None
    support = measured_support(model, placement, predicted.rejections if predicted else {})
    device = Target(placement.provider, frozenset(), lists_unsupported=True)
    found = _summarized(sized, model, device, support, [])
    summary = replace(found.summary, provider=placement.provider, prediction=predicted, offer=None)
    return replace(found, summary=summary)


def _summarized(
    sized: SizedModel, assumed: Model, target: Target, support: Support, notes: list[str]
) -> DeviceRegions:
    given = given_sizes(sized.model, sized.dims, sized.shapes)
    layouts = lay_out_regions(sized.model, support.rejections)
    summary = summarize_device(assumed, target, support, layouts, sized.sizes, given, sized.tensors)
    if support.removed:
        removed = counted(len(support.removed), "node")
        notes = [*notes, f"the runtime first removes {removed}, shown on their neighbours' side"]
    return DeviceRegions(layouts, summary, tuple(filter(None, notes)))
