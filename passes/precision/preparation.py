"""Gets a model ready for `quantize`. Folding comes first: it changes both depths and ranges."""

from graphwright.core.dtypes import FLOAT
from graphwright.core.editor import Editor
from graphwright.core.targets import Target
from graphwright.passes.precision.goal import Goal
from graphwright.passes.precision.scope import has_computed_weights
from graphwright.passes.rewrite.optimize import optimize_in
from graphwright.passes.rewrite.run import RewriteSettings, rewrite


def freeze_weights(editor: Editor) -> None:
    """Some exporters list every weight as an input too. This takes the float ones off the list."""
    graph = editor.model().graph
    weights = {name for name, tensor in graph.initializers.items() if tensor.dtype == FLOAT}
    editor.set_interface(inputs=tuple(port for port in graph.inputs if port.name not in weights))
    editor.commit("freeze-weights", "Weights that a caller could override become constants.")


def prepare(editor: Editor, goal: Goal, device: Target | None, *, should_optimize: bool) -> None:
    """Nothing is verified here, since every candidate is run against the original."""
    opset = goal.minimum_opset if editor.model().opset < goal.minimum_opset else None
    if not should_optimize:
        editor.extend(rewrite(editor.model(), [], RewriteSettings(opset=opset)).history)
        return
    # An integer kernel needs its weights stored, even where that means storing them twice.
    is_integer = goal.low == "int8"
    skip = ["tie-transposed-weights"] if is_integer else []
    optimize_in(editor, target=device, skip=skip, inline_functions=True, opset=opset)
    if is_integer and has_computed_weights(editor.model()):
        optimize_in(editor, target=device, skip=skip, inline_functions=True, max_growth="unlimited")
