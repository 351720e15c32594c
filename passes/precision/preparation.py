"""Gets a model ready for `quantize`. Folding comes first: it changes both depths and ranges."""

from contextlib import suppress
from dataclasses import replace

from graphwright.core.dtypes import FLOAT, FLOAT16
from graphwright.core.editor import Editor
from graphwright.core.errors import InputError
from graphwright.core.model import Model
from graphwright.core.targets import Target
from graphwright.passes.precision.goal import Goal
from graphwright.passes.precision.scope import has_computed_weights
from graphwright.passes.precision.stored import stored_weights
from graphwright.passes.precision.weights.forms import BLOCKED_OPSET, MATMUL_NBITS
from graphwright.passes.precision.weights.matrices import SMALLEST_WEIGHT
from graphwright.passes.rewrite.optimize import optimize_in
from graphwright.passes.rewrite.run import RewriteSettings, rewrite
from graphwright.runtime.decoding.decoder import Decoder
from graphwright.runtime.decoding.recognition import interface_of

_ATTENTION_OPSET = 23


def freeze_weights(editor: Editor) -> None:
    """Some exporters list every weight as an input too. This takes the float ones off the list."""
    graph = editor.model().graph
    weights = {
        name for name, tensor in graph.initializers.items() if tensor.dtype in (FLOAT, FLOAT16)
    }
    editor.set_interface(inputs=tuple(port for port in graph.inputs if port.name not in weights))
    editor.commit("freeze-weights", "Weights that a caller could override become constants.")


def is_for_weights(
    goal: Goal, model: Model, decoder: Decoder | None, device: Target | None
) -> bool:
    """A decoder's speed is that of reading its weights, and its activations have outliers."""
    is_open = (goal.low, goal.high, goal.scheme) == ("int8", "float", None)
    wants_cuts = goal.search == "depth" or goal.scan or goal.side != "auto"
    has_kernel = not device or device.lists(MATMUL_NBITS)
    suits = is_open and not wants_cuts and decoder is not None and has_kernel
    sizes = (weight.tensor.size for weight in stored_weights(model)) if suits else ()
    return goal.asks_for_weights or any(size >= SMALLEST_WEIGHT for size in sizes)


def weights_goal(goal: Goal, device: Target | None) -> Goal:
    """What to prepare for. Where a device has no blocks, 8 bits do with a scale per column."""
    if goal.low == "int4":
        return goal
    has_blocks = not device or not device.operator_rejection("DequantizeLinear", BLOCKED_OPSET)
    return replace(goal, scheme="weights8" if has_blocks else None)


def prepare(editor: Editor, goal: Goal, device: Target | None, *, should_optimize: bool) -> None:
    """Nothing is verified here, since every candidate is run against the original."""
    if should_optimize and goal.asks_for_weights and _gains_by_attention(editor.model(), device):
        with suppress(InputError):  # The model does as well without, only more slowly.
            settings = RewriteSettings(opset=_ATTENTION_OPSET)
            editor.extend(rewrite(editor.model(), [], settings).history)
    if editor.model().opset < goal.minimum_opset:
        _raise_opset(editor, goal, device, should_optimize=should_optimize)
    if not should_optimize:
        editor.extend(rewrite(editor.model(), []).history)
        return
    optimize_in(editor, target=device, inline_functions=True)
    # An integer kernel needs its weights stored, even where folding makes the file larger.
    if goal.low != "float16" and has_computed_weights(editor.model()):
        optimize_in(editor, target=device, inline_functions=True, max_growth="unlimited")


def _gains_by_attention(model: Model, device: Target | None) -> bool:
    """Whether it is a decoder with a cache, and the target is sure to run Attention on that."""
    if not (device and device.has_whole_standard) or model.opset >= _ATTENTION_OPSET:
        return False
    decoder = interface_of(model)
    return decoder is not None and bool(decoder.cache)


def _raise_opset(
    editor: Editor, goal: Goal, device: Target | None, *, should_optimize: bool
) -> None:
    settings = RewriteSettings(opset=goal.minimum_opset)
    try:
        editor.extend(rewrite(editor.model(), [], settings).history)
    except InputError as error:
        if should_optimize:  # What stands in the way may be folded away, or become constant.
            optimize_in(editor, target=device, inline_functions=True)
            _raise_opset(editor, goal, device, should_optimize=False)
            return
        cause = str(error).partition("; ask for opset")[0]
        advice = (
            ", which --low float16 does not"
            if goal.low != "float16" and editor.model().opset >= 7
            else ""
        )
        raise InputError(
            f"{cause}; this precision needs opset {goal.minimum_opset}{advice}"
        ) from error
