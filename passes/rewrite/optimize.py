"""The `optimize` pass: rewrite a model to a fixed point, and check every step and the whole."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

from graphwright.core.editor import Editor
from graphwright.core.errors import InputError
from graphwright.core.history import Edit, History
from graphwright.core.io.load import TEXT_SUFFIXES
from graphwright.core.io.save import file_bytes
from graphwright.core.model import Model
from graphwright.core.steps import Recorder
from graphwright.core.targets import TargetSource, load_target
from graphwright.core.units import parse_bytes
from graphwright.passes.contract import Pass, Result, Verdict, WithdrawnError, target_option
from graphwright.passes.options import always, option
from graphwright.passes.rewrite.declarations import with_true_declarations
from graphwright.passes.rewrite.engine import EVERYWHERE, NearMiss, Place, place_of
from graphwright.passes.rewrite.grouped import in_groups
from graphwright.passes.rewrite.protection import has_recomputation
from graphwright.passes.rewrite.raising import require_reachable
from graphwright.passes.rewrite.rule import CUSTOM_SET, Rule, RuleInfo
from graphwright.passes.rewrite.run import RewriteSettings, Rewritten, rewrite
from graphwright.passes.rewrite.selection import (
    RuleSource,
    gather_rules,
    select_rules,
    with_dormant,
)
from graphwright.passes.rewrite.target_opset import (
    opset_for,
    with_safe_advice,
    without_opset_advice,
)
from graphwright.passes.rules.catalogue import (
    BUILT_IN,
    FOR_A_DEVICE,
    FROM_OPTIONS,
    FUNCTIONS,
    HINTS,
    PREPARING,
)
from graphwright.passes.rules.disagreements import RESPELLING
from graphwright.passes.validation.check import StepCheck
from graphwright.passes.validation.withholding import Validator
from graphwright.runtime.compare.models import compare_models, first_failing
from graphwright.runtime.compare.verification import StepCoverage, Verification
from graphwright.runtime.inputs.sizes import given_sizes
from graphwright.runtime.inputs.supplied import read_inputs

_ATTEMPTS_BY_PLACE = 2
_MAX_ATTEMPTS = 8


@dataclass(frozen=True)
class Attempt:
    """What the checks of earlier results have ruled out."""

    number: int = 1
    whole_model_runs: bool = True
    """Whether a step that cannot be checked alone may be left to a run of the whole."""
    refuted: Mapping[Place, str] = field(default_factory=dict)
    """Steps that made the result differ, each with the difference."""

    def without(self, step: Edit, difference: str) -> "Attempt":
        """After a few attempts, the step's rule is left out everywhere."""
        place = place_of(step) if self.number <= _ATTEMPTS_BY_PLACE else (step.rule, EVERYWHERE)
        refuted = {**self.refuted, place: f"it made the result differ: {difference}"}
        return replace(self, number=self.number + 1, refuted=refuted)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Optimized(Result):
    near_misses: Sequence[NearMiss]
    """Patterns in `model` that a rule found and left, each with the reason."""
    rules: Mapping[str, RuleInfo]
    """By name, for every step and near miss."""
    bytes_before: int
    checks: Sequence[StepCheck]
    """Each step's own check, in the order of the history. There are none without `verify`."""
    attempt: Attempt
    culprit: str = ""
    """Names the step that made the result wrong, if it is."""

    @property
    def warnings(self) -> Sequence[str]:
        return self.notes

    @property
    def verdict(self) -> Verdict:
        found = super().verdict
        return replace(found, summary="; ".join(filter(None, (found.summary, self.culprit))))

    def to_json(self) -> dict[str, Any]:
        common = super().to_json()
        for step, check in zip_longest(common["steps"], self.checks):
            step["check"] = check and check.to_json()
        return common | {
            "bytes_before": self.bytes_before,
            "bytes_after": file_bytes(self.model),
            "opset": self.model.opset,
            "counts": dict(self.history.counts),
            "near_misses": [miss.to_json(self.original) for miss in self.near_misses],
            "warnings": list(self.warnings),
        }


@dataclass(frozen=True, kw_only=True)
class Optimize(Pass[Optimized]):
    """Rewrite a model until no rule applies, and verify the result.

    Each step is checked alone, and the whole result is run against the original. A built-in step
    that makes a difference is left out; any other is an error that names it. Sizes that are given
    are fixed in the result.
    """

    opset: int | None = option(
        None, "Raise the opset, for more fusions, or lower it, as far as 11.", metavar="N"
    )
    target: TargetSource | None = target_option()
    only: Iterable[str] = option((), "Run only these rules or sets.", metavar="RULE")
    skip: Iterable[str] = option((), "Leave out a rule or a set.", metavar="RULE")
    enable: Iterable[str] = option((), "Add one that is off by default.", metavar="RULE")
    rules: Iterable[RuleSource] = option(
        (), "Add the rules in a Python or .onnxtxt file.", metavar="FILE.py", reads=always
    )
    inline_functions: bool = option(False, "Replace local functions by their nodes.")
    keep: Sequence[str] = option((), "It survives under its name.", metavar="TENSOR")
    boundary: Sequence[str] = option((), "Rewrite nothing upstream of it.", metavar="TENSOR")
    stop_after: int | None = option(None, "Stop after N steps.", metavar="N")
    grouped: bool = option(False, "Order and count the steps as the app does: alike ones together.")
    max_growth: int | float | str | None = option(
        None,
        "How much the file may grow, as 20MiB or unlimited. The default is 10% and 1 MiB, "
        "but the weights of a quantized model do not grow.",
        metavar="SIZE",
    )

    @property
    def runs_python(self) -> bool:
        return any(
            isinstance(r, Rule) or Path(r).suffix.lower() not in TEXT_SUFFIXES for r in self.rules
        )

    @cached_property
    def _every_rule(self) -> list[Rule]:
        """Gathered once, since that executes the user's Python files."""
        return gather_rules(BUILT_IN, self.rules)

    def __getstate__(self) -> dict[str, Any]:
        """Another process cannot import the rules of a file, and gathers its own."""
        return {name: value for name, value in vars(self).items() if name != "_every_rule"}

    def validate(self) -> None:
        super().validate()
        if self.stop_after is not None and self.stop_after < 0:
            raise InputError("--stop-after takes a number of steps from 0")
        self._chosen(is_for_a_device=False)
        self._settings()

    def run(self, model: Model) -> Optimized:
        return self._rewritten(model, Attempt())

    def check(self, result: Optimized, written: Model) -> Optimized:
        """The whole model is run even after a wrong step, since that may give a counterexample."""
        is_hand_picked = bool(self.only or self.enable or self.inline_functions)
        may_refuse_empty = self._is_for_a_device(result.original) or (
            None if is_hand_picked else False
        )
        found = compare_models(
            result.original, written, may_refuse_empty=may_refuse_empty, **self.sizes
        )
        statuses = [check.status for check in result.checks]
        wrong = statuses.index("wrong") + 1 if "wrong" in statuses else None
        if wrong and found.status != "different":
            detail = result.checks[wrong - 1].detail
            found = Verification("different", f"in a step that was checked alone, {detail}")
        if found.status == "different":
            return self._refuted(result, found, wrong or first_wrong_step(result.history, found))
        if "unchecked" in statuses and not found.equal:
            why = "some steps were left to a whole run, which settled nothing"
            raise self._withdrawal(result, replace(result.attempt, whole_model_runs=False), why)
        coverage = StepCoverage(statuses.count("checked"), len(statuses)) if statuses else None
        return replace(result, verification=replace(found, steps=coverage))

    def _refuted(self, result: Optimized, found: Verification, number: int | None) -> Optimized:
        """The user has to hear of a step that they asked for. One of ours is simply left out."""
        if number is None:
            return replace(result, verification=found)
        step, attempt = result.history.steps[number - 1], result.attempt
        if _is_dispensable(result.rules[step.rule]) and attempt.number < _MAX_ATTEMPTS:
            raise self._withdrawal(result, attempt.without(step, found.reason), found.reason)
        return replace(result, verification=found, culprit=blame(result.history, found, number))

    def _withdrawal(self, result: Optimized, attempt: Attempt, why: str) -> WithdrawnError:
        withdrawn = WithdrawnError(why)
        withdrawn.result = self._rewritten(result.original, attempt)
        return withdrawn

    def _is_for_a_device(self, model: Model) -> bool:
        """Whoever lowers the opset has not asked for newer kernels."""
        return (self.opset is not None and self.opset >= model.opset) or self.target is not None

    def _chosen(self, *, is_for_a_device: bool) -> list[Rule]:
        every = self._every_rule
        enable = [*self.enable, *([FUNCTIONS] if self.inline_functions else [])]
        further = FOR_A_DEVICE if is_for_a_device else ()
        chosen = select_rules(every, self.only, self.skip, enable, also_default=further)
        return chosen if self.only else with_dormant(every, chosen, self.skip, HINTS)

    def _settings(self) -> RewriteSettings:
        growth = self.max_growth
        if isinstance(growth, str):
            growth = math.inf if growth.strip().lower() == "unlimited" else parse_bytes(growth)
        return RewriteSettings(
            opset=self.opset,
            target=None if self.target is None else load_target(self.target),
            keep=self.keep,
            boundary=self.boundary,
            stop_after=None if self.grouped else self.stop_after,
            max_growth=growth,
        )

    def _rewritten(self, model: Model, attempt: Attempt) -> Optimized:
        model.require_onnx("optimize")
        if not model.graph.outputs:
            raise InputError(f"{model.name} has no outputs, so nothing of it would be left")
        read_inputs(model, self.inputs)  # A wrong file is reported before the work, not after it.
        sizes = given_sizes(model, self.dims, self.shapes)
        settings = replace(
            self._settings(), symbols=sizes.symbols, shapes=sizes.shapes, withheld=attempt.refuted
        )
        notes, target = [], settings.target
        if target and settings.opset is not None:
            require_reachable(model, settings.opset)
            opset, why = opset_for(target, model, settings.opset)
            if why:
                notes.append(f"the opset is {opset} and not {settings.opset}, since {why}")
                settings = replace(settings, opset=opset)
        chosen = self._chosen(is_for_a_device=self._is_for_a_device(model))
        checks = list[StepCheck]()
        if self.verify:
            validator = Validator(model, chosen, settings)
            made = validator.rewrite(whole_model_runs=attempt.whole_model_runs)
            done, checks = made.done, list(made.checks)
        else:
            done = rewrite(model, chosen, settings)
        if self.grouped:
            done, checks = in_groups(done, checks, settings, self.stop_after)
        misses = with_safe_advice(target, model, done.near_misses) if target else done.near_misses
        if self.opset is not None and self.opset < model.opset:
            misses = without_opset_advice(misses)
        return Optimized(
            model=done.model,
            history=done.history,
            notes=[*notes, *_warnings(done, settings)],
            near_misses=misses,
            rules={
                rule.name: rule for rule in (*PREPARING, *(rule.info for rule in self._every_rule))
            },
            bytes_before=file_bytes(model),
            checks=checks,
            attempt=attempt,
        )


def optimize_in(editor: Editor, **options: Any) -> None:
    """Optimize as a part of another pass, whose own check then covers these steps too."""
    editor.extend(Optimize(verify=False, **options).run(editor.model()).history)


def first_wrong_step(
    history: History, mismatch: Verification, steps: Recorder = None
) -> int | None:
    """Its number, by bisection. Each model is declared as a result is, or it might not run."""

    def model_at(count: int) -> Model:
        return with_true_declarations(history.model_at(count)) if count else history.original

    return first_failing(len(history), model_at, history.original, mismatch, steps)


def blame(history: History, mismatch: Verification, number: int | None = None) -> str:
    """Names the wrong step, which is found by bisection unless its `number` is known."""
    number = number or first_wrong_step(history, mismatch)
    if number is None:
        return ""
    step = history.steps[number - 1]
    advice = f"; --skip {step.rule} avoids it" if step.rule not in _PREPARING_NAMES else ""
    what = step.why.rstrip(".")
    return f"the first wrong step is {number}, by the rule {step.rule} ({what}){advice}"


_PREPARING_NAMES = frozenset(rule.name for rule in PREPARING)


def _is_dispensable(rule: RuleInfo) -> bool:
    is_asked_for = rule.set == CUSTOM_SET or rule.accuracy == "approximate"
    return not is_asked_for and all(rule.name != step.name for step in FROM_OPTIONS)


def _warnings(done: Rewritten, settings: RewriteSettings) -> list[str]:
    warnings = [f"{loop.describe()}, so they were stopped there" for loop in done.loops]
    for (rule, tensor), reason in settings.withheld.items():
        where = f" at {tensor}" if tensor else ""
        warnings.append(f"the rule {rule} was left out{where}, because {reason}")
    if respelt := [rule.name for rule in RESPELLING if rule.name in done.history.counts]:
        warnings.append(
            "ONNX and ONNX Runtime disagree on some nodes, which now say what the runtime "
            f"computes: see {', '.join(respelt)}"
        )
    if has_recomputation(done.history.original):
        warnings.append(
            "the model repeats and orders its nodes on purpose, to save memory, so no rule was "
            "run; optimize first and recompute afterwards"
        )
    if settings.target:
        ops = {node.op for node in done.model.nodes.values() if node.op != "Constant"}
        refusal = settings.target.operator_rejection
        if lacking := sorted(op for op in ops if refusal(op, done.model.opset)):
            warnings.append(f"{settings.target.name} still lacks {', '.join(lacking)}")
    return warnings
