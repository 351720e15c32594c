"""Keeps the opset that is taken, or advised, within what a target runs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from graphwright.core.model import Model
from graphwright.core.targets import Target
from graphwright.passes.rewrite.engine import NearMiss


def opset_for(target: Target, model: Model, wanted: int) -> tuple[int, str]:
    """The opset nearest to `wanted` that moves no node off the device, and why it is lower."""
    ends = {
        op: served[1]
        for op in {node.op for node in model.nodes.values() if node.is_standard} - {"Constant"}
        if (served := target.limits_of(op).opsets) and served[1] < wanted
        if target.has_operator(op) and model.opset <= served[1]
    }
    if not ends:
        return wanted, ""
    last = min(ends.values())
    lost = ", ".join(sorted(op for op, end in ends.items() if end == last))
    return last, f"{target.name} runs {lost} only up to opset {last}"


def with_safe_advice(target: Target, model: Model, misses: Sequence[NearMiss]) -> list[NearMiss]:
    """Without the advice of an opset that would lose nodes, or would not help on this device."""

    @cache
    def objection(op: str, opset: int) -> str:
        refusal = target.operator_rejection(op, opset) if op else None
        return refusal.sentence if refusal else opset_for(target, model, opset)[1]

    def checked(miss: NearMiss) -> NearMiss:
        unlock = miss.unlock
        if unlock is None or unlock.option != "opset" or not isinstance(unlock.value, int):
            return miss
        why = objection(unlock.op, unlock.value)
        return replace(miss, reason=f"{miss.reason}, and {why}", unlock=None) if why else miss

    return [checked(miss) for miss in misses]


def without_opset_advice(misses: Sequence[NearMiss]) -> list[NearMiss]:
    """Whoever has lowered the opset cannot use a higher one."""
    return [
        replace(miss, unlock=None) if miss.unlock and miss.unlock.option == "opset" else miss
        for miss in misses
    ]
