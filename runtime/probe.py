"""Probes: extra outputs through which a run shows a model's inner tensors.

    probed = with_probes(model, {"hidden": whole_value, "scores": largest_magnitude})
    with Session(probed.model) as session:
        found = probed.read(session.run(feed))

A probe that reduces its tensor does so inside the run, so the tensor is never kept or copied.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from graphwright.core.editor import Editor
from graphwright.core.model import Model, Port
from graphwright.core.progress import report_progress
from graphwright.core.shapes.proved import declaring
from graphwright.runtime.inputs.supplied import Feed
from graphwright.runtime.session import Session

Probe = Callable[[Editor, str], str]
"""Adds the nodes that reduce the named tensor, and returns the name of their result."""


def whole_value(editor: Editor, name: str) -> str:
    return name


def shape_only(editor: Editor, name: str) -> str:
    return editor.add("Shape", f"{name}.shape", name)


def largest_magnitude(editor: Editor, name: str) -> str:
    return editor.add("ReduceMax", f"{name}.peak", editor.add("Abs", f"{name}.abs", name))


def column_bounds(editor: Editor, name: str, *, width: int) -> str:
    """Two rows, the least and the largest of each column, of the tensor seen as a matrix."""
    matrix = editor.add("Reshape", f"{name}.matrix", name, editor.constant("to", [-1, width]))
    if editor.original.opset < 18:
        inputs, attributes = [matrix], {"axes": (0,)}
    else:
        inputs, attributes = [matrix, editor.constant("axes", [0])], {}
    rows = [editor.add(op, name, *inputs, **attributes) for op in ("ReduceMin", "ReduceMax")]
    return editor.add("Concat", f"{name}.bounds", *rows, axis=0)


@dataclass(frozen=True)
class ProbedModel:
    model: Model
    output_of: Mapping[str, str]
    """For each probed tensor, the output that holds what its probe found."""

    def read(self, outputs: Feed) -> dict[str, Any]:
        return {name: outputs[output] for name, output in self.output_of.items()}

    def run(self, feeds: Iterable[Feed], stage: str) -> Iterator[dict[str, Any]]:
        """What the probes find on each set of inputs. `stage` is for reports of progress."""
        feeds = list(feeds)
        with Session(self.model) as session:
            for done, feed in enumerate(feeds):
                report_progress(stage, done, len(feeds))
                yield self.read(session.run(feed))


def with_probes(
    model: Model, probes: Mapping[str, Probe], *, keep_outputs: bool = False
) -> ProbedModel:
    """`probes` names tensors of the main graph. Their results are the only outputs by default."""
    # A stale declaration can make the runtime refuse the model, or reuse too small a buffer.
    # Bodies keep theirs, from which the runtime takes the ranks of their inputs.
    editor = Editor(model.with_graph(declaring(model, {}).graph))
    output_of = {name: probe(editor, name) for name, probe in probes.items()}
    outputs = {port.name: port for port in editor.frame().outputs if keep_outputs}
    for name in output_of.values():
        outputs.setdefault(name, Port(name))
    editor.set_interface(outputs=tuple(outputs.values()))
    editor.commit("add-probes", "Inner tensors are shown as outputs.")
    return ProbedModel(editor.model(), output_of)
