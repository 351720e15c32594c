"""The edits that have been made to a version, and are not yet kept as one of their own."""

import threading
from collections.abc import Sequence

from graphwright.pages.shared.passes import require_allowed
from graphwright.passes.edit.edit import Edited, EditModel
from graphwright.passes.edit.undoing import UndoableEditor
from graphwright.workspace.memo import Memo
from graphwright.workspace.workspace import Workspace

_REMEMBERED = 16
"""Going back to one of these also finds its picture and its verdict again."""


class EditDraft:
    """The list is stored, with the edits that were undone. The models are made again from it."""

    def __init__(self, space: Workspace) -> None:
        self._space, self.version = space, space.version
        self._key = f"edit.{self.version.id}"
        self._editor = UndoableEditor(self.version.model)
        self._results = Memo[Edited](_REMEMBERED)
        self._lock = threading.Lock()

    @classmethod
    def of(cls, space: Workspace) -> "EditDraft":
        draft: EditDraft | None = space.transient.get("edit.draft")
        if draft is None or draft.version is not space.version:
            draft = space.transient["edit.draft"] = cls(space)
        return draft

    @property
    def done(self) -> tuple[str, ...]:
        return tuple(self._space.settings.get(self._key, {}).get("done", ()))

    @property
    def undone(self) -> tuple[str, ...]:
        return tuple(self._space.settings.get(self._key, {}).get("undone", ()))

    @property
    def step(self) -> EditModel:
        return EditModel(edits=self.done, **self._space.sizes_for(self.version.model))

    def result(self, edits: Sequence[str]) -> Edited:
        """Not yet checked."""

        def make() -> Edited:
            require_allowed(EditModel(edits=edits))
            self._editor.follow(edits)
            return Edited.of(self._editor)

        with self._lock:
            return self._results.get(tuple(edits), make)

    def add(self, edit: str) -> None:
        """One that is refused raises InputError, and changes nothing."""
        step = EditModel(edits=(*self.done, edit))
        step.validate()
        self.result(step.edits)
        self._set(step.edits, ())

    def undo(self) -> None:
        self._set(self.done[:-1], (*self.done[-1:], *self.undone))

    def redo(self) -> None:
        self._set((*self.done, *self.undone[:1]), self.undone[1:])

    def clear(self) -> None:
        self._set((), ())

    def _set(self, done: Sequence[str], undone: Sequence[str]) -> None:
        self._space.settings[self._key] = {"done": tuple(done), "undone": tuple(undone)}
