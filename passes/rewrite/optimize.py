"""`graphwright.optimize`: rewrite a model to a fixed point, and run it against the original."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeVar

from graphwright.core.errors import InputError
from graphwright.core.history import History
from graphwright.core.io.load import Source, load
from graphwright.core.io.save import ExternalData, file_bytes
from graphwright.core.model import Model
from graphwright.core.targets import TargetSource, load_target
from graphwright.core.units import parse_bytes
from graphwright.passes.driver import write_verified
from graphwright.passes.rewrite.engine import NearMiss
from graphwright.passes.rewrite.protection import has_recomputation
from graphwright.passes.rewrite.rule import Rule, RuleInfo
from graphwright.passes.rewrite.run import Rewritten, Settings, rewrite
from graphwright.passes.rewrite.selection import (
    RuleSource,
    gather_rules,
    select_rules,
    with_dormant,
)
from graphwright.passes.rules.catalogue import BUILT_IN, FOR_A_DEVICE, FUNCTIONS, HINTS, PREPARING
from graphwright.passes.validation.check import StepCheck
from graphwright.passes.validation.withholding import Validated, Validator
from graphwright.runtime.compare.models import compare_models, first_failing
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.inputs.sizes import Dims, Shapes, given_sizes
from graphwright.runtime.inputs.supplied import Inputs, read_inputs

Item = TypeVar("Item")
FilePath = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class Optimized:
    model: Model
    history: History
    near_misses: Sequence[NearMiss]
    """Patterns in `model` that a rule found and left, each with the reason."""
    warnings: Sequence[str]
    verification: Verification
    rules: Mapping[str, RuleInfo]
    """By name, for every step and near miss."""
    bytes_before: int
    checks: Sequence[StepCheck]
    """Each step's own check, in the order of the history. There are none without `verify`."""

    @property
    def nodes_before(self) -> int:
        return self.history.original.node_count

    @property
    def nodes_after(self) -> int:
        return self.model.node_count

    @property
    def verified(self) -> bool:
        return self.verification.equal

    def __repr__(self) -> str:
        change = f"{self.nodes_before} to {self.nodes_after} nodes in {len(self.history)} steps"
        return f"<Optimized from {change}, {self.verification.status}>"

    def to_json(self) -> dict[str, Any]:
        steps = self.history.to_json()
        for step, check in zip_longest(steps, self.checks):
            step["check"] = check and check.to_json()
        return {
            "nodes_before": self.nodes_before,
            "nodes_after": self.nodes_after,
            "bytes_before": self.bytes_before,
            "bytes_after": file_bytes(self.model),
            "opset": self.model.opset,
            "verified": self.verified,
            "verification": self.verification.to_json(),
            "counts": dict(self.history.counts),
            "steps": steps,
            "near_misses": [miss.to_json(self.history.original) for miss in self.near_misses],
            "warnings": list(self.warnings),
        }


def optimize(
    model: Source,
    output: FilePath | None = None,
    *,
    opset: int | None = None,
    target: TargetSource | None = None,
    only: Iterable[str] = (),
    skip: Iterable[str] = (),
    enable: Iterable[str] = (),
    rules: Iterable[RuleSource] = (),
    inline_functions: bool = False,
    keep: Iterable[str] = (),
    boundary: Iterable[str] = (),
    stop_after: int | None = None,
    max_growth: int | float | str | None = None,
    dims: Dims = None,
    shapes: Shapes = None,
    inputs: Inputs = (),
    verify: bool = True,
    require_verified: bool = False,
    external_data: ExternalData = "auto",
    report: FilePath | None = None,
) -> Optimized:
    """Rewrite a model until no rule applies, verify the result, and write it to `output`.

    `only`, `skip` and `enable` name rules or sets of rules; `rules` adds your own. A `keep`
    tensor survives under its name, and nothing upstream of a `boundary` tensor is rewritten.
    `dims` and `shapes` fix axes in the result. `max_growth` is in bytes, or as "20MiB" or
    "unlimited". Each step is checked alone, and the whole result is run against the original.
    A difference in either raises CheckError, which names the step.
    """
    every = gather_rules(BUILT_IN, _several(rules))
    enabled = [*_several(enable), *([FUNCTIONS] if inline_functions else [])]
    wants_fused = opset is not None or target is not None
    named = _several(only)
    chosen = _chosen_rules(every, named, _several(skip), enabled, wants_fused=wants_fused)
    may_refuse_empty = wants_fused or (None if named or enabled else False)
    original = load(model)
    original.require_onnx("optimize")
    original.require_unchanged_files()
    if not original.graph.outputs:
        raise InputError(f"{original.name} has no outputs, so nothing of it would be left")
    if stop_after is not None and stop_after < 0:
        raise InputError("--stop-after takes a number of steps from 0")
    if report is not None:
        _require_separate_report(report, model, original, output)
    read_inputs(original, inputs)  # A wrong file is reported before the work, not after it.
    sizes = given_sizes(original, dims, shapes)
    settings = Settings(
        opset=opset,
        target=None if target is None else load_target(target),
        keep=_several(keep),
        boundary=_several(boundary),
        stop_after=stop_after,
        max_growth=_growth_bytes(max_growth),
        symbols=sizes.symbols,
        shapes=sizes.shapes,
    )
    bytes_before = file_bytes(original)
    given: dict[str, Any] = {"dims": dims, "shapes": shapes, "inputs": inputs}

    def write(made: Validated) -> Verification:
        def write_report(verification: Verification) -> None:
            if report is not None:
                from graphwright.views.reporting import write_report

                after, steps = made.done.model, made.done.history.played
                write_report(
                    report, original, after, verification=verification, steps=steps, **given
                )

        return write_verified(
            original,
            made.done.model,
            output,
            verify=verify,
            require_verified=require_verified,
            external_data=external_data,
            compare=partial(_compare, made, may_refuse_empty=may_refuse_empty),
            explain=partial(_blame, made),
            before_renaming=write_report,
            **given,
        )

    validator = Validator(original, chosen, settings)
    if verify:
        made = validator.rewrite(whole_model_runs=True)
    else:
        made = Validated(rewrite(original, chosen, settings), checks=())
    try:
        verification = write(made)
    except _NoWholeRunError:
        made = validator.rewrite(whole_model_runs=False)
        verification = write(made)
    done = made.done
    result = done.model
    if output is not None and any(not file.is_unchanged() for file in original.files):
        result = load(output)  # The weights that it referred to have just been replaced.
    infos = {rule.name: rule for rule in (*PREPARING, *(rule.info for rule in every))}
    warnings = _warnings(done, settings)
    return Optimized(
        result,
        done.history,
        done.near_misses,
        warnings,
        verification,
        infos,
        bytes_before,
        made.checks,
    )


class _NoWholeRunError(Exception):
    """Some steps were left to a run of the whole model, and it settled nothing."""


def _compare(made: Validated, original: Model, result: Model, **options: Any) -> Verification:
    """The whole model is run even after a wrong step, since that may give a counterexample."""
    whole = compare_models(original, result, **options)
    if whole.status == "different":
        return whole
    if number := made.first_wrong:
        reason = f"in a step that was checked alone, {made.checks[number - 1].detail}"
        return Verification("different", reason)
    if made.needs_whole_run and not whole.equal:
        raise _NoWholeRunError
    return replace(whole, steps=made.coverage)


def _blame(made: Validated, mismatch: Verification) -> str:
    return blame(made.done.history, mismatch, made.first_wrong)


def blame(history: History, mismatch: Verification, number: int | None = None) -> str:
    """Names the wrong step, which is found by bisection unless its `number` is known."""
    number = number or first_failing(len(history), history.model_at, history.original, mismatch)
    if number is None:
        return ""
    step = history.steps[number - 1]
    advice = f"; --skip {step.rule} avoids it" if step.rule not in _PREPARING_NAMES else ""
    what = step.why.rstrip(".")
    return f"the first wrong step is {number}, by the rule {step.rule} ({what}){advice}"


_PREPARING_NAMES = frozenset(rule.name for rule in PREPARING)


def _several(given: Iterable[Item]) -> list[Item]:
    """One name where a list is expected is that name, not its letters."""
    return [given] if isinstance(given, str | os.PathLike | Rule) else list(given)  # type: ignore[list-item]


def _growth_bytes(given: int | float | str | None) -> float | None:
    if isinstance(given, str):
        return math.inf if given.strip().lower() == "unlimited" else parse_bytes(given)
    return given


def _require_separate_report(
    report: FilePath, source: Source, model: Model, output: FilePath | None
) -> None:
    taken: list[FilePath] = [file.path for file in model.files]
    if isinstance(source, str | os.PathLike):
        taken.append(source)  # A model in ONNX text does not list its file.
    if output is not None:
        taken += [output, f"{output}.data"]
    if Path(report).expanduser().resolve() in {Path(p).expanduser().resolve() for p in taken}:
        raise InputError("the report needs a file of its own, not the model's")


def _chosen_rules(
    every: Sequence[Rule], only: list[str], skip: list[str], enable: list[str], *, wants_fused: bool
) -> list[Rule]:
    chosen = select_rules(
        every, only, skip, enable, also_default=FOR_A_DEVICE if wants_fused else ()
    )
    if only:
        return chosen
    return with_dormant(every, chosen, skip, HINTS)


def _warnings(done: Rewritten, settings: Settings) -> list[str]:
    warnings = [f"{loop.describe()}, so they were stopped there" for loop in done.loops]
    if has_recomputation(done.history.original):
        warnings.append(
            "the model repeats and orders its nodes on purpose, to save memory, so no rule was "
            "run; optimize first and recompute afterwards"
        )
    if settings.target:
        ops = {node.op for node in done.model.nodes.values() if node.op != "Constant"}
        if lacking := sorted(op for op in ops if not settings.target.has_operator(op)):
            warnings.append(f"{settings.target.name} still lacks {', '.join(lacking)}")
    return warnings
