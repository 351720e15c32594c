"""Every built-in rule, in named sets. Within a priority level, rules are tried in this order."""

from dataclasses import replace
from types import ModuleType

from graphwright.passes.lowering.steps import LOWER_OPSET
from graphwright.passes.rewrite.declarations import UPDATE_DECLARATIONS
from graphwright.passes.rewrite.fixing import FIX_DIMENSIONS
from graphwright.passes.rewrite.raising import RAISE_OPSET
from graphwright.passes.rewrite.rule import PREPARATION_SET, Example, Priority, Rule, RuleInfo
from graphwright.passes.rules import (
    activations,
    arithmetic,
    attention,
    broadcasting,
    casts,
    cleanup,
    constants,
    control_flow,
    decoding,
    decomposition,
    functions,
    layout,
    no_ops,
    normalization,
    products,
    reductions,
    rotary,
    scales,
    shape_arithmetic,
    shape_sources,
    siblings,
    sinking,
    slicing,
    splitting,
    tied_weights,
    weights,
)
from graphwright.passes.rules.disagreements import RESPELLING

FUNCTIONS = "functions"
_SETS: dict[str, tuple[ModuleType, ...]] = {
    "cleanup": (cleanup, no_ops, casts),
    "broadcasting": (broadcasting,),
    "constants": (constants,),
    "control-flow": (control_flow,),
    FUNCTIONS: (functions,),
    "shapes": (shape_arithmetic, shape_sources),
    "layout": (layout, slicing, sinking, splitting),
    "fusion": (normalization, activations, attention, rotary),
    "weights": (weights, products, scales, siblings, tied_weights),
    "arithmetic": (arithmetic, reductions),
    "onnxruntime": (decoding,),
    "target": (decomposition,),
}

FOR_A_DEVICE = {
    "fuse-attention": "ONNX Runtime's kernel refuses an empty batch or sequence",
    "fuse-swish": "ONNX Runtime spells it out again, more slowly on a CPU",
}
"""Rules that run only for a user who asks for an opset or names a target, and why."""
HINTS = {"inline-function": FUNCTIONS, **{name: name for name in FOR_A_DEVICE}}
"""Rules that report near misses while they are off, and what to enable for each."""


def _off_because(rule: Rule) -> str:
    reason = FOR_A_DEVICE.get(rule.name)
    return f"{reason}; --opset or --target turns it on" if reason else rule.off_because


BUILT_IN: tuple[Rule, ...] = tuple(
    replace(value, set=name, off_because=_off_because(value))
    for name, modules in _SETS.items()
    for module in modules
    for value in vars(module).values()
    if isinstance(value, Rule) and value.propose.__module__ == module.__name__
)

_NO_EXAMPLE = Example(inputs="", before="", after="")
FROM_OPTIONS = tuple(
    RuleInfo(name, explanation, _NO_EXAMPLE, Priority.FRONT, set=PREPARATION_SET)
    for name, explanation in {
        FIX_DIMENSIONS: "Dynamic axes get the sizes that you asked for.\n\n"
        "Whatever follows from them can then be folded.",
        UPDATE_DECLARATIONS: "Declared shapes are made to agree with the proved ones.\n\n"
        "A runtime believes what a file declares, even where that is stale.",
        RAISE_OPSET: "The opset rises, and nodes are spelt as the new one wants them.\n\n"
        "Newer opsets have fused operators that older ones lack.",
        LOWER_OPSET: "The opset falls, and nodes are spelt as the older one wants them.\n\n"
        "An operator that it lacks is spelt out in ones that it has.",
    }.items()
)
"""The steps that options cause before any rule runs."""
PREPARING: tuple[RuleInfo, ...] = (*FROM_OPTIONS, *(rule.info for rule in RESPELLING))
"""The steps that are made whichever rules are chosen."""
