"""`graphwright.quantize`."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from graphwright.analysis.violations import Violation, require_none
from graphwright.core.errors import CheckError, InputError
from graphwright.core.io.load import Source, load
from graphwright.core.io.save import ExternalData, drafted, file_bytes
from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.core.targets import Target, TargetSource, load_target
from graphwright.passes.precision.bench import Bench
from graphwright.passes.precision.candidates import Candidate
from graphwright.passes.precision.check import check_best_cut, check_mixed_model, check_split
from graphwright.passes.precision.data import Data, Samples, generate_samples, read_samples
from graphwright.passes.precision.device import rejected_nodes
from graphwright.passes.precision.goal import (
    DEFAULT_EVALUATIONS,
    DEFAULT_SAMPLES,
    Goal,
    High,
    Low,
    Objective,
    Reach,
    SideChoice,
)
from graphwright.passes.precision.lineage import NodeName
from graphwright.passes.precision.menu import Menu, MenuMaker
from graphwright.passes.precision.metrics import Metric, format_error
from graphwright.passes.precision.pins import pinned_nodes, pinned_units
from graphwright.passes.precision.preparation import prepare, with_frozen_weights
from graphwright.passes.precision.result import QuantizeResult
from graphwright.passes.precision.scope import require_quantizable
from graphwright.passes.precision.search import Outcome, Search
from graphwright.runtime.inputs.sizes import Dims, Shapes


def quantize(
    model: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    data: Data | None = None,
    generated_data: bool = False,
    ratio: float | None = None,
    max_error: float | None = None,
    metric: Metric = "l2",
    high: High = "float",
    low: Low = "int8",
    objective: Objective | None = None,
    target: TargetSource | None = None,
    search: Reach = "nodes",
    side: SideChoice = "auto",
    scan: bool = False,
    pin_high: Sequence[NodeName] = (),
    pin_low: Sequence[NodeName] = (),
    max_evaluations: int = DEFAULT_EVALUATIONS,
    max_samples: int = DEFAULT_SAMPLES,
    candidate: int | None = None,
    optimize: bool = True,
    freeze_weights: bool = False,
    reduce_range: bool | None = None,
    threads: int = 1,
    dims: Dims = None,
    shapes: Shapes = None,
    external_data: ExternalData = "auto",
) -> QuantizeResult:
    """Find the fastest, or smallest, mix of two precisions whose error on `data` meets a target.

    The target is `max_error`, or lies `ratio` of the way from the error of the model all at the
    `high` precision to that of the model all at the `low` one. `target` names a device.
    `candidate` takes that one of the search's candidates instead of the best.

    The result's `met` is true if every output meets the target, on the searched samples and on
    held-out ones. Otherwise nothing is written, unless a `candidate` was asked for.
    docs/precision.md describes every option.
    """
    goal = Goal(
        ratio=ratio,
        max_error=max_error,
        metric=metric,
        high=high,
        low=low,
        objective=objective or ("size" if low == "float16" else "latency"),
        search=search,
        side=side,
        scan=scan,
        max_evaluations=max_evaluations,
    )
    if min(max_samples, threads) < 1:
        raise InputError("the numbers of samples and of threads must be at least 1")
    if output is not None and Path(output).is_dir():
        raise InputError(f"cannot write {output}: it is a folder")
    original = with_frozen_weights(load(model)) if freeze_weights else load(model)
    require_quantizable(original)
    device = None if target is None else load_target(target)
    samples = _samples(original, goal, data, generated_data, max_samples, dims, shapes)
    prepared, lineage = prepare(original, goal, device, should_optimize=optimize)
    named_high, named_low = pinned_nodes(lineage, pin_high), pinned_nodes(lineage, pin_low)

    bench = Bench(original, samples, metric, threads)
    wanted_low = frozenset().union(*named_low.values())
    menu = MenuMaker(prepared, samples, goal, wanted_low, device).make(reduce_range)
    pinned_high, pinned_low = pinned_units(menu, named_high, named_low)
    outcome = Search(menu, bench, goal, pinned_high, pinned_low).run()
    chosen = outcome.best if candidate is None else _numbered(outcome, candidate)
    require_none(_violations(menu, outcome, chosen, device), "the mixed-precision model")

    result = QuantizeResult(
        chosen=chosen,
        goal=goal,
        samples=samples.split,
        outcome=outcome,
        original_latency=bench.original_latency,
        original_size=file_bytes(original),
        threads=threads,
        reduce_range=menu.reduce_range,
        device=device.name if device else None,
        ruled_out=menu.ruled_out,
        scope=menu.scope,
        lineage=lineage,
        pinned_low=pinned_low,
    )
    if output is not None and (result.met or candidate is not None):
        _write(result, bench, output, external_data)
        if not all(file.is_unchanged() for file in original.files):
            # The weights that the model referred to have just been replaced.
            return replace(result, chosen=replace(chosen, model=load(output)))
    return result


def _samples(
    model: Model,
    goal: Goal,
    data: Data | None,
    generated: bool,
    limit: int,
    dims: Dims,
    shapes: Shapes,
) -> Samples:
    if data is None:
        if goal.low == "int8" and not generated:
            raise InputError(
                "8-bit needs samples of real inputs: give --data, or --generated-data "
                "to see the search on random ones"
            )
        return generate_samples(model, dims, shapes, limit)
    if generated or dims or shapes:
        raise InputError("--generated-data, --dim and --shape are for use without --data")
    report_progress("Reading the data")
    return read_samples(model, data, limit)


def _numbered(outcome: Outcome, number: int) -> Candidate:
    count = len(outcome.candidates)
    if not 0 <= number < count:
        raise InputError(f"there is no candidate {number}: they go from 0 to {count - 1}")
    return outcome.candidates[number]


def _violations(
    menu: Menu, outcome: Outcome, chosen: Candidate, device: Target | None
) -> Iterator[Violation]:
    for each in outcome.cuts:
        yield from check_split(outcome.depths, each.side, each.depth, each.low)
    if cut := outcome.cut:
        errors = {each.depth: each.error for each in outcome.cuts if each.side == cut.side}
        yield from check_best_cut(errors, outcome.limit, cut.side, cut.depth)
    if chosen.failure:
        yield Violation(f"candidate {chosen.number}", f"does not run: {chosen.failure}")
    before = menu.workshop.model
    changed = {n for piece in menu.pieces(chosen.scheme, chosen.low) for n in piece.replaces}
    yield from check_mixed_model(before, chosen.model, changed)
    if device:
        for node, why in rejected_nodes(device, chosen.model).items():
            if node in changed or node not in before.nodes:
                yield Violation(node, f"cannot run on the target: {why}")


def _write(
    result: QuantizeResult,
    bench: Bench,
    output: str | os.PathLike[str],
    external_data: ExternalData,
) -> None:
    """The file gets its name only if it bears out the result, at ONNX Runtime's defaults."""
    with drafted(result.model, output, external_data) as draft:
        report_progress("Running the written file")
        reloaded = bench.errors_by_default(load(draft))
        for found, reported in zip(reloaded, (result.error, result.held_out_error), strict=True):
            if found is None or reported is None:
                continue
            is_close = math.isclose(found, reported, rel_tol=1e-3, abs_tol=1e-7 * bench.scale)
            if not is_close or (result.met and found > result.target):
                raise CheckError(
                    f"the written file has the error {format_error(found)} instead of "
                    f"{format_error(reported)}; nothing was written"
                )
