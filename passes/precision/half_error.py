"""Measures float16 on a CPU with the rounding that a GPU would do.

ONNX Runtime has few float16 kernels for the CPU. It runs the other nodes in float32, and removes
the Casts between them, so a chain of float16 nodes is hardly rounded at all. A tensor that passes
through a sequence has to exist in its own type, and so is.
"""

from collections.abc import Sequence
from dataclasses import replace

from graphwright.core import dtypes, operators
from graphwright.core.editor import Editor
from graphwright.core.errors import InputError
from graphwright.core.model import Model, Node
from graphwright.core.shapes.infer import infer_shapes
from graphwright.passes.precision.evaluator import Evaluation, Evaluator
from graphwright.passes.precision.stored import layer_nodes
from graphwright.passes.rewrite.run import RewriteSettings, rewrite

SEQUENCE_OPSET = 11
_EXACT = operators.RESHAPING | {"Constant", "Gather", "Transpose"}


class Float16Evaluator(Evaluator):
    """Each error is the larger of the model's own on this CPU, and that with every rounding."""

    def measure(self, model: Model) -> Evaluation:
        plain, rounded = super().measure(model), with_rounding(model)
        if plain.failure or rounded is model:
            return plain
        strict = super().measure(rounded)
        if strict.failure:
            return strict
        return replace(
            strict,
            error=max(plain.error, strict.error),
            held_out_error=_larger(plain.held_out_error, strict.held_out_error),
            latency=plain.latency,
        )

    def errors_by_default(self, model: Model) -> tuple[float, float | None]:
        plain = super().errors_by_default(model)
        strict = super().errors_by_default(with_rounding(model))
        return max(plain[0], strict[0]), _larger(plain[1], strict[1])

    def probe(self, model: Model, places: Sequence[int]) -> float:
        return super().probe(with_rounding(model), places)


def with_rounding(model: Model) -> Model:
    """The model with each float16 result put into a sequence and taken out again.

    It is the model itself if that has none, or cannot be raised to an opset with sequences.
    """
    raised = model
    if model.opset < SEQUENCE_OPSET:
        try:
            raised = rewrite(model, [], RewriteSettings(opset=SEQUENCE_OPSET)).model
        except InputError:
            return model
    editor, facts = Editor(raised), infer_shapes(raised)
    for node in layer_nodes(raised):
        halves = [name for name in node.outputs if name and facts[name].dtype == dtypes.FLOAT16]
        if not halves or node.op in _EXACT:
            continue
        unrounded = {name: editor.names.fresh(f"{name}.unrounded") for name in halves}
        editor.put(node.renamed(unrounded))
        for name, source in unrounded.items():
            held, first = editor.names.fresh(f"{name}.held"), editor.constant("first", 0)
            editor.put(
                Node(editor.new_id(), "SequenceConstruct", (source,), (held,), graph=node.graph)
            )
            editor.put(
                Node(editor.new_id(), "SequenceAt", (held, first), (name,), graph=node.graph)
            )
    editor.commit("force-rounding", "Each float16 result is rounded, as on a GPU.")
    return editor.model() if editor.steps else model


def _larger(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else max(first, second)
