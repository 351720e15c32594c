"""One optimization from start to end: fix sizes, change the opset, then run the rules."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from graphwright.core.collector import collection_paused
from graphwright.core.editor import Editor
from graphwright.core.errors import CheckError
from graphwright.core.history import Edit, History
from graphwright.core.io.save import file_bytes
from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.core.shapes.fact import Fact
from graphwright.core.shapes.infer import Inference
from graphwright.core.targets import Target
from graphwright.core.units import counted
from graphwright.passes.lowering.steps import SETS_BEFORE_LOWERING, lower_opset
from graphwright.passes.rewrite.budget import Budget, OverdrawnError
from graphwright.passes.rewrite.declarations import (
    declare_result,
    declared_in_last_step,
    update_declarations,
)
from graphwright.passes.rewrite.engine import Engine, NearMiss, Place, StepLimitError
from graphwright.passes.rewrite.fixing import fix_inputs
from graphwright.passes.rewrite.index import IndexedEditor
from graphwright.passes.rewrite.loops import Loop
from graphwright.passes.rewrite.protection import Protection, has_recomputation
from graphwright.passes.rewrite.raising import raise_opset, require_reachable
from graphwright.passes.rewrite.rule import Rule
from graphwright.passes.rules.disagreements import RESPELLING

_MAX_RUNS = 3


@dataclass(frozen=True, kw_only=True)
class RewriteSettings:
    opset: int | None = None
    target: Target | None = None
    keep: Sequence[str] = ()
    boundary: Sequence[str] = ()
    stop_after: int | None = None
    max_growth: float | None = None
    """In bytes. None is a tenth of the file and 1 MiB, and nothing for quantized weights."""
    symbols: Mapping[str, int] = field(default_factory=dict)
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    withheld: Mapping[Place, str] = field(default_factory=dict)
    """Steps that must not be made, each with the reason."""


@dataclass(frozen=True)
class Rewritten:
    model: Model
    history: History
    near_misses: Sequence[NearMiss]
    loops: Sequence[Loop]
    is_complete: bool
    """False if it was stopped before its fixed point."""
    facts: Sequence[Mapping[str, Fact]]
    """For each step, what was known of the tensors. The steps of a round share one mapping."""


def rewrite(
    model: Model, rules: Sequence[Rule], settings: RewriteSettings | None = None
) -> Rewritten:
    settings = settings or RewriteSettings()
    if settings.opset not in (None, model.opset):
        require_reachable(model, settings.opset or 0)
    rules = () if has_recomputation(model) else (*RESPELLING, *rules)
    allowed = settings.max_growth
    budget = Budget.default_for(model) if allowed is None else Budget(allowed)
    report_progress("Inferring shapes")
    with collection_paused():
        # What declarations and a new opset add shows only in the end, and is then set aside.
        for _ in range(_MAX_RUNS):
            done, spent = _run_within(budget, model, rules, settings)
            if math.isinf(budget.allowed) or (allowed is None and spent <= 0):
                return done
            growth = file_bytes(done.model) - file_bytes(model)
            if growth <= budget.allowed:
                return done
            if growth <= spent:
                break
            budget = replace(budget, spent=budget.spent + growth - spent)
    if allowed is None:
        return done
    raise CheckError(
        f"the file would grow by {counted(growth, 'byte')}, but --max-growth allows "
        f"{counted(int(allowed), 'byte')}; declared shapes and a change of opset count too"
    )


def _run_within(
    budget: Budget, model: Model, rules: Sequence[Rule], settings: RewriteSettings
) -> tuple[Rewritten, int]:
    """The result, and the bytes of the budget that are then spent."""
    every, small = replace(budget), replace(budget, small_only=True)
    with suppress(OverdrawnError):
        return _Run(model, rules, settings, every).result(), every.spent
    return _Run(model, rules, settings, small).result(), small.spent


class _Run:
    def __init__(
        self, model: Model, rules: Sequence[Rule], settings: RewriteSettings, budget: Budget
    ) -> None:
        self._settings = settings
        self._editor = Editor(model)
        self._protection = Protection.of(model, settings.keep, settings.boundary)
        self._engine = Engine(
            self._editor, rules, budget, settings.target, settings.stop_after, settings.withheld
        )

    @property
    def _model(self) -> Model:
        return self._editor.model()

    def result(self) -> Rewritten:
        engine, is_complete = self._engine, True
        try:
            self._prepare()
            # Raising the opset may have made new nodes upstream of a boundary.
            engine.run(Protection.of(self._model, self._settings.keep, self._settings.boundary))
            if engine.steps:
                self._take(declare_result(self._model, engine.facts))
        except StepLimitError:
            engine.near_misses.clear()
            is_complete = False
            self._declare_in_last_step()
        misses, loops = tuple(engine.near_misses.values()), tuple(engine.loops.found.values())
        facts = tuple(engine.facts_of_steps)
        return Rewritten(self._model, self._editor.history(), misses, loops, is_complete, facts)

    def _declare_in_last_step(self) -> None:
        history = declared_in_last_step(self._editor.history(), self._protection.variables)
        self._editor = Editor(history.original)
        self._editor.extend(history)

    def _prepare(self) -> None:
        settings = self._settings
        fixed = fix_inputs(self._model, settings.symbols, settings.shapes)
        if fixed:
            self._take(self._with_true_declarations(fixed))
        elif any(graph.value_info for graph in self._model.graphs.values()):
            self._take(self._true_declarations(self._model, fill_in=False))
        if settings.opset is not None and settings.opset < self._model.opset:
            self._lower(settings.opset)
        elif settings.opset not in (None, self._model.opset):
            one_pass = Inference(self._model, variables=self._protection.variables)
            indexed = IndexedEditor(self._editor, self._protection, one_pass)
            for _ in raise_opset(indexed, settings.opset or 0):
                self._engine.admit_step(indexed.facts)

    def _lower(self, opset: int) -> None:
        engine, rules = self._engine, self._engine.rules
        engine.rules = [rule for rule in rules if rule.set in SETS_BEFORE_LOWERING]
        engine.run(self._protection)
        engine.rules = rules
        indexed = IndexedEditor(self._editor, self._protection)
        for _ in lower_opset(indexed, opset):
            engine.admit_step(indexed.facts)

    def _with_true_declarations(self, fixed: Edit) -> Edit:
        """In one step, since the new sizes may contradict what the file declares further on."""
        model = History(self._model, [fixed]).model_at(1)
        update = self._true_declarations(model, fill_in=True)
        return replace(fixed, frames={**fixed.frames, **update.frames}) if update else fixed

    def _true_declarations(self, model: Model, *, fill_in: bool) -> Edit | None:
        facts = Inference.settled(model, self._protection.variables).facts
        return update_declarations(model, facts, fill_in=fill_in)

    def _take(self, step: Edit | None) -> None:
        if step:
            self._engine.admit_step({})
            self._editor.apply(step)
