"""An editor on which each edit is one step, and which can take steps back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from graphwright.core.collector import collection_paused
from graphwright.core.editor import Editor
from graphwright.core.errors import InputError, blaming, one_line
from graphwright.core.history import Edit, Stored
from graphwright.core.model import Model
from graphwright.passes.edit.catalogue import CHANGING, KINDS, Request, requests_in, spelt
from graphwright.passes.edit.definitions import Definition
from graphwright.passes.edit.facts import share_facts, update_facts
from graphwright.passes.edit.fitting import refitted
from graphwright.passes.edit.lookup import MalformedError
from graphwright.passes.edit.surgery import tidied

_THROUGHOUT = ("dynamic", "resize", "retype", "join")
"""After these, it is no quicker to infer only what they reach."""


@dataclass(frozen=True)
class AppliedEdit:
    request: Request
    definition: Definition

    @property
    def keeps_meaning(self) -> bool:
        return self.request[0] not in CHANGING


class UndoableEditor(Editor):
    def __init__(self, model: Model) -> None:
        model.require_onnx("edit")
        super().__init__(model)
        self.applied: list[AppliedEdit] = []
        """One for each step."""
        self._inverses: list[tuple[Edit, Model]] = []

    def follow(self, edits: Sequence[str]) -> None:
        """Undoes and edits until the model is the original with just these edits."""
        requests = requests_in(edits)
        while [each.request for each in self.applied] != requests[: len(self.applied)]:
            self.undo()
        for request in requests[len(self.applied) :]:
            with collection_paused(), blaming(one_line(spelt(request), 120)):
                self._edit(request)

    def undo(self) -> None:
        inverse, before = self._inverses.pop()
        self.contents.apply(inverse)
        del self.steps[-1], self.applied[-1]
        self._model = None
        share_facts(before, self.model())

    def _edit(self, request: Request) -> None:
        """It is made on another editor first, so that one that is refused leaves no trace."""
        kind, *texts = request
        before = self.model()
        draft = Editor(before)
        try:
            definition = KINDS[kind].apply(draft, *texts)
        except MalformedError:
            raise InputError(f"it should read like --{kind} {KINDS[kind].flag.metavar}") from None
        draft.commit(kind, definition.why)
        after = tidied(before, draft.model())
        if kind not in _THROUGHOUT:
            update_facts(before, after)
        if kind in CHANGING or kind == "join":
            after = refitted(before, after)
        self.become(after, kind, definition.why)
        if len(self.steps) == len(self.applied):
            self.apply(Edit(kind, f"{definition.why} It was so already."))
        self.applied.append(AppliedEdit(request, definition))
        self._inverses.append((_inverse(self.steps[-1], before), before))
        share_facts(after, self.model())


def _inverse(step: Edit, before: Model) -> Edit:
    """The step that leads back to `before`, in which even the order of things is as it was."""
    weights = {
        name: Stored(graph.id, tensor)
        for graph in before.graphs.values()
        for name, tensor in graph.initializers.items()
    }
    # A weight that comes back would be listed last, so then they are all stored again.
    again = weights if step.dropped else {n: weights[n] for n in step.stored if n in weights}
    present = (weights.keys() | step.stored.keys()) - set(step.dropped)
    return replace(
        step,
        removed=step.added,
        added=step.removed,
        rewired=tuple(before.nodes[node.id] for node in step.rewired),
        dropped=tuple(present if step.dropped else present - weights.keys()),
        stored=again,
        frames={graph: before.graphs.get(graph) for graph in step.frames},
        header={name: getattr(before, name) for name in step.header},
        order=tuple(before.nodes),
    )
