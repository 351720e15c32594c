"""Puts a finished run into the order in which the app plays it, and stops it there."""

from collections.abc import Sequence
from dataclasses import replace

from graphwright.core.grouping import group_steps
from graphwright.core.history import History
from graphwright.passes.rewrite.declarations import declared_in_last_step
from graphwright.passes.rewrite.protection import Protection
from graphwright.passes.rewrite.run import RewriteSettings, Rewritten
from graphwright.passes.validation.check import StepCheck


def in_groups(
    done: Rewritten, checks: Sequence[StepCheck], settings: RewriteSettings, stop_after: int | None
) -> tuple[Rewritten, list[StepCheck]]:
    """Each step keeps its own check, since it still replaces the same nodes by the same nodes."""
    original, steps = done.history.original, done.history.steps
    order = [index for group in group_steps(done.history) for index in group][:stop_after]
    history = History(original, tuple(steps[index] for index in order))
    if len(order) < len(steps):
        variables = Protection.of(original, settings.keep, settings.boundary).variables
        history = declared_in_last_step(history, variables)
        done = replace(done, near_misses=(), is_complete=False)
    facts = [done.facts[index] for index in order]
    done = replace(done, model=history.model_at(len(history)), history=history, facts=facts)
    return done, [checks[index] for index in order] if checks else []
