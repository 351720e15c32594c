"""Fusion groups and device regions."""

import os
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from graphwright.analysis.partition.assumed import as_assumed
from graphwright.analysis.partition.fusion import find_groups
from graphwright.analysis.partition.layout import fusion_problems, lay_out_groups, lay_out_regions
from graphwright.analysis.partition.regions import find_regions
from graphwright.analysis.partition.scope import labels_of
from graphwright.analysis.partition.summary import (
    summarize_device,
    summarize_fusion,
    summarize_groups,
)
from graphwright.analysis.partition.support import find_support
from graphwright.analysis.survey import survey
from graphwright.core.collector import collection_paused
from graphwright.core.errors import InputError
from graphwright.core.io.load import Source, load
from graphwright.core.io.save import ExternalData
from graphwright.core.model import MAIN, Model
from graphwright.core.progress import report_progress
from graphwright.core.steps import Step
from graphwright.core.targets import Target, TargetSource, load_target
from graphwright.core.targets.load import OperatorList, listed_target, read_operators
from graphwright.passes.driver import write_verified
from graphwright.passes.partition.result import PartitionResult
from graphwright.passes.partition.split_files import drafted_split
from graphwright.passes.partition.wrap import wrap_groups
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.concrete import ConcreteTensor, concrete_shapes, size_notes
from graphwright.runtime.inputs.sizes import Dims, Shapes, Sizes, choose_sizes, given_sizes
from graphwright.runtime.inputs.supplied import Inputs


def partition(
    model: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    target: TargetSource | None = None,
    supported: OperatorList | None = None,
    unsupported: OperatorList | None = None,
    fusable: OperatorList | None = None,
    forward_outputs: Sequence[str] = (),
    max_size: int | None = None,
    max_inputs: int | None = None,
    split: str | os.PathLike[str] | None = None,
    dims: Dims = None,
    shapes: Shapes = None,
    inputs: Inputs = (),
    verify: bool = True,
    require_verified: bool = False,
    external_data: ExternalData = "auto",
) -> PartitionResult:
    """Group the nodes that would fuse or, given a device, find the fewest regions that it runs.

    A device is a `target`, or the operators that it has (`supported`) or lacks (`unsupported`).
    Without one, `fusable` replaces the pointwise operators, `forward_outputs` marks the end of
    the forward pass (by default a training step's loss), and the caps limit each group.

    `output` gets the model with each group as a local function. The folder `split` gets a model
    for each piece and a manifest, for `run_split`. Both are run against the original first.
    """
    opened = load(model)
    operators = {node.op for node in opened.nodes.values()}
    device = _device(operators, target, supported, unsupported)
    if device and (forward_outputs or (fusable, max_size, max_inputs) != (None, None, None)):
        raise InputError(
            "--fusable, --forward-output, --max-size and --max-inputs shape fusion groups, "
            "so they cannot go with a device"
        )
    chosen = None if fusable is None else read_operators(fusable, operators)
    ends = [forward_outputs] if isinstance(forward_outputs, str) else forward_outputs

    with collection_paused():
        sizes, tensors = _measure(opened, dims, shapes, inputs)
        tensor_bytes = {name: tensor.bytes for name, tensor in tensors.items()}
        report_progress("Partitioning")
        if device:
            given = given_sizes(opened, dims, shapes)
            found = _regions(opened, device, sizes, given, tensors)
        else:
            problems = fusion_problems(opened, chosen, ends, max_size, max_inputs)
            layouts = {graph: lay_out_groups(p, tensor_bytes) for graph, p in problems.items()}
            groups = summarize_groups(opened, layouts, tensor_bytes)
            fusion = summarize_fusion(layouts, groups, tensor_bytes)
            found = PartitionResult(opened, layouts, groups, tensor_bytes, sizes, fusion=fusion)
    return export(
        replace(found, notes=size_notes(tensors)),
        output,
        split,
        verify=verify,
        require_verified=require_verified,
        external_data=external_data,
        dims=dims,
        shapes=shapes,
        inputs=inputs,
    )


def _device(
    operators: set[str],
    target: TargetSource | None,
    supported: OperatorList | None,
    unsupported: OperatorList | None,
) -> Target | None:
    if sum(way is not None for way in (target, supported, unsupported)) > 1:
        raise InputError("give only one of --target, --supported and --unsupported")
    if supported is not None:
        return listed_target(supported, operators, supported=True)
    if unsupported is not None:
        return listed_target(unsupported, operators, supported=False)
    return None if target is None else load_target(target, operators)


def _measure(
    model: Model, dims: Dims, shapes: Shapes, inputs: Inputs
) -> tuple[Sizes, dict[str, ConcreteTensor]]:
    """A survey also counts FLOPs, so it is called on only when a run may be needed."""
    report_progress("Sizing the tensors")
    sizes = choose_sizes(model, dims, shapes, inputs)
    tensors = concrete_shapes(model, sizes, run=False)
    if any(tensors[name].bytes is None for name in model.graph.defined_names()):
        tensors = dict(survey(model, dims, shapes, inputs).tensors)
    return sizes, tensors


def _regions(
    model: Model, target: Target, sizes: Sizes, given: Sizes, tensors: Mapping[str, ConcreteTensor]
) -> PartitionResult:
    tensor_bytes = {name: tensor.bytes for name, tensor in tensors.items()}
    assumed = (
        as_assumed(model, given, tensors) if target.needs_shapes and not model.is_plain else model
    )
    support = find_support(assumed, target)
    layouts = lay_out_regions(model, support.rejections)
    device = summarize_device(assumed, target, support, layouts, sizes, given, tensors)
    groups = summarize_groups(model, layouts, tensor_bytes)
    return PartitionResult(model, layouts, groups, tensor_bytes, sizes, device=device)


def export(
    found: PartitionResult,
    output: str | os.PathLike[str] | None = None,
    split: str | os.PathLike[str] | None = None,
    **writing: Any,
) -> PartitionResult:
    """If either the wrapped model or the chain fails its check, neither is written."""
    model = found.original
    if output is not None or split is not None:
        model.require_onnx("wrap or split")
    with ExitStack() as drafts:
        if split is not None:
            chain = drafts.enter_context(
                drafted_split(
                    model, found.layouts[MAIN], found.device, split, output=output, **writing
                )
            )
            found = replace(found, split_verification=chain)
        if output is not None:
            wrapped = wrap_groups(model, found.layouts)
            found = replace(found, verification=write_verified(model, wrapped, output, **writing))
    return found


def wrapped_model(found: PartitionResult, **sizes: Any) -> tuple[Model, Verification]:
    """The model that `-o` would write, verified but kept in memory."""
    wrapped = wrap_groups(found.original, found.layouts)
    return wrapped, write_verified(found.original, wrapped, None, **sizes)


def zipped_split(found: PartitionResult, parent: Path, **sizes: Any) -> tuple[Path, Verification]:
    """What `--split` would write, as one zip file in a new folder under `parent`."""
    archive = Path(tempfile.mkdtemp(dir=parent), "pieces.zip")
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        verification = export(found, split=folder, **sizes).split_verification
        # Weights hardly compress, so the members are only stored.
        with zipfile.ZipFile(archive, "w") as members:
            for path in sorted(Path(folder).iterdir()):
                members.write(path, path.name)
    assert verification is not None
    return archive, verification


def partition_steps(found: PartitionResult) -> list[Step]:
    """The main graph's pass once more, with every decision recorded."""
    model, layout = found.original, found.layouts[MAIN]
    steps: list[Step] = []
    if layout.problem is None:
        find_regions(layout.dag, layout.rejections, steps, labels_of(model))
    else:
        find_groups(layout.problem, steps, labels_of(model), found.tensor_bytes)
    return steps
