"""The `partition` pass: fusion groups and device regions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from graphwright.analysis.partition.fusion import find_groups
from graphwright.analysis.partition.layout import (
    fusion_problems,
    lay_out_groups,
)
from graphwright.analysis.partition.regions import find_regions
from graphwright.analysis.partition.scope import labels_of
from graphwright.analysis.partition.summary import (
    summarize_fusion,
    summarize_groups,
)
from graphwright.analysis.sized import SizedModel
from graphwright.core.collector import collection_paused
from graphwright.core.editor import Editor
from graphwright.core.errors import InputError
from graphwright.core.history import History
from graphwright.core.model import MAIN, Model
from graphwright.core.progress import report_progress
from graphwright.core.steps import Step
from graphwright.core.targets import Target, TargetSource, load_target, preset_paths
from graphwright.core.targets.load import (
    OperatorList,
    listed_target,
    names_target_file,
    read_operators,
)
from graphwright.passes.contract import FilePath, Pass, operators_option, target_option
from graphwright.passes.options import option
from graphwright.passes.partition.regions import DeviceRegions, measure_regions, predict_regions
from graphwright.passes.partition.result import PartitionResult
from graphwright.passes.partition.split_files import drafted_split
from graphwright.passes.partition.wrap import wrap_groups
from graphwright.runtime.providers import CPU, short_name
from graphwright.runtime.session import require_provider


@dataclass(frozen=True, kw_only=True)
class Partition(Pass[PartitionResult]):
    """Find the groups that would fuse or, given a device, the fewest regions that it can run.

    A device is a target, the operators that it has or lacks, or a provider that is installed.
    In the output, each group is a local function. A split is a model for each piece and a
    manifest, for `graphwright.run_split`.
    """

    target: TargetSource | None = target_option()
    provider: str | None = option(
        None, "Ask this execution provider which nodes it really takes.", metavar="P"
    )
    supported: OperatorList | None = operators_option("The operators that the device has")
    unsupported: OperatorList | None = operators_option("The operators that it lacks")
    fusable: OperatorList | None = operators_option("The operators that fuse, if not pointwise")
    forward_outputs: Sequence[str] = option(
        (),
        "Where the forward pass ends, if not at a training step's loss. No group spans that cut.",
        flag="--forward-output",
        metavar="TENSOR",
    )
    max_size: int | None = option(None, "The most nodes in a fusion group.", metavar="N")
    max_inputs: int | None = option(None, "The most tensors that one may read.", metavar="N")
    split: FilePath | None = option(
        None, "Write a model for each piece, and a manifest.", metavar="DIR", writes=True
    )

    def validate(self) -> None:
        super().validate()
        devices = [
            way for way in (self.target, self.supported, self.unsupported) if way is not None
        ]
        if len(devices) > 1:
            raise InputError("give only one of --target, --supported and --unsupported")
        of_fusion = (self.fusable, self.max_size, self.max_inputs, self.forward_outputs or None)
        if self.provider is not None and self.split is not None:
            raise InputError("--split checks each piece against a --target, and not a --provider")
        if self.provider is not None and short_name(self.provider) == CPU:
            raise InputError("the CPU takes every node; name the provider that goes beside it")
        if (devices or self.provider is not None) and any(each is not None for each in of_fusion):
            raise InputError(
                "--fusable, --forward-output, --max-size and --max-inputs shape fusion groups, "
                "so they cannot go with a device"
            )
        if isinstance(self.target, str) and not names_target_file(self.target):
            load_target(self.target)  # A file may name operators that only the model has.

    def run(self, model: Model) -> PartitionResult:
        return wrapped(self.analyze(model))

    def analyze(self, model: Model) -> PartitionResult:
        require_provider(CPU if self.provider is None else self.provider)
        operators = {node.op for node in model.nodes.values()}
        target = self._device(operators)
        fusable = None if self.fusable is None else read_operators(self.fusable, operators)
        with collection_paused():
            sized = self.sized(model, "if quick")
            tensor_bytes = sized.tensor_bytes
            report_progress("Partitioning")
            regions = self._regions(sized, target)
            if regions:
                layouts = regions.layouts
            else:
                caps = self.max_size, self.max_inputs
                problems = fusion_problems(model, fusable, self.forward_outputs, *caps)
                layouts = {graph: lay_out_groups(p, tensor_bytes) for graph, p in problems.items()}
            groups = summarize_groups(model, layouts, tensor_bytes)
            return PartitionResult(
                model=model,
                history=History(model, ()),
                notes=(*sized.notes, *(regions.notes if regions else ())),
                layouts=layouts,
                summaries=groups,
                tensor_bytes=tensor_bytes,
                sizes=sized.sizes,
                fusion=None if regions else summarize_fusion(layouts, groups, tensor_bytes),
                device=regions.summary if regions else None,
            )

    @contextmanager
    def further_files(
        self, result: PartitionResult, output: FilePath | None
    ) -> Iterator[PartitionResult]:
        if self.split is None:
            yield result
            return
        result.original.require_onnx("wrap or split")
        with drafted_split(self, result, self.split, output) as chain:
            yield replace(result, split_verification=chain)

    def _device(self, operators: set[str]) -> Target | None:
        if self.supported is not None:
            return listed_target(self.supported, operators, supported=True)
        if self.unsupported is not None:
            return listed_target(self.unsupported, operators, supported=False)
        if self.target is None and (name := short_name(self.provider or "")) in preset_paths():
            return load_target(name)
        return None if self.target is None else load_target(self.target, operators)

    def _regions(self, sized: SizedModel, target: Target | None) -> DeviceRegions | None:
        if self.provider is not None:
            return measure_regions(sized, self.provider, target)
        return predict_regions(sized, target, as_written=self.split is not None) if target else None


def wrapped(found: PartitionResult) -> PartitionResult:
    """With each group as a local function in its model."""
    found.original.require_onnx("wrap or split")
    editor = Editor(found.original)
    wrap_groups(editor, found.layouts)
    return replace(found, model=editor.model(), history=editor.history(), is_wrapped=True)


def partition_steps(found: PartitionResult) -> list[Step]:
    """The main graph's pass once more, with every decision recorded."""
    model, layout = found.original, found.layouts[MAIN]
    steps: list[Step] = []
    if layout.problem is None:
        find_regions(layout.dag, layout.rejections, steps, labels_of(model))
    else:
        find_groups(layout.problem, steps, labels_of(model), found.tensor_bytes)
    return steps
