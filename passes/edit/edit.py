"""The `edit` pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from graphwright.analysis.describe import interface_json
from graphwright.core.errors import InputError, one_line
from graphwright.core.model import Model
from graphwright.passes.contract import NOT_COMPARED, Pass, Result, Verdict
from graphwright.passes.edit.catalogue import CHANGING, KINDS, spelt
from graphwright.passes.edit.checking import EditCheck, check_edits
from graphwright.passes.edit.undoing import AppliedEdit, UndoableEditor
from graphwright.passes.options import option, split_item
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.inputs.sizes import given_sizes

CHANGED = "changed on purpose"
MAX_EDITS = 1000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Edited(Result):
    edits: Sequence[AppliedEdit]
    """One for each step of the history."""
    checks: Sequence[EditCheck] = ()
    """Each edit's own check. There are none without `verify`."""

    @classmethod
    def of(cls, editor: UndoableEditor) -> "Edited":
        notes = [note for edit in editor.applied for note in edit.definition.notes]
        return cls(
            model=editor.model(), history=editor.history(), edits=tuple(editor.applied), notes=notes
        )

    @property
    def changes_meaning(self) -> bool:
        return not all(edit.keeps_meaning for edit in self.edits)

    @property
    def verdict(self) -> Verdict:
        mark = f"{CHANGED}, and " if self.changes_meaning else ""
        if not self.checks:
            return Verdict("not verified", mark + self.verification.summary)
        found = {
            status: [
                f"{one_line(spelt(edit.request), 80)}: {check.summary}"
                for edit, check in zip(self.edits, self.checks, strict=False)
                if check.status == status
            ]
            for status in ("wrong", "not verified", "checked", "verified")
        }
        if found["wrong"]:
            return Verdict("wrong", found["wrong"][0])
        if found["not verified"]:
            return Verdict("not verified", f"{mark}not verified: {found['not verified'][0]}")
        if found["checked"]:
            return Verdict(
                "checked", f"{CHANGED}: {'. '.join([*found['checked'], *found['verified']])}"
            )
        return Verdict("verified", f"verified: {'. '.join(found['verified'])}")

    def to_json(self) -> dict[str, Any]:
        common = super().to_json()
        for step, check in zip_longest(common["steps"], self.checks):
            step["check"] = check and check.to_json()
        return common | {"changes_meaning": self.changes_meaning} | interface_json(self.model)


@dataclass(frozen=True, kw_only=True)
class EditModel(Pass[Edited]):
    """Make a model fit its caller, by edits that apply in the order given.

    Each edit is run against what it means. Those from --bypass on change the meaning on purpose,
    and the verdict then says how far the outputs moved. Sizes and inputs are the original's, and
    serve only the checks.
    """

    edits: str | Sequence[str] = option(
        (),
        'Each is a flag with its text, as "rename logits=scores".',
        flags={name: kind.flag for name, kind in KINDS.items()},
    )

    keeps_results = False

    @classmethod
    def command_name(cls) -> str:
        return "edit"

    @property
    def changes_meaning(self) -> bool:
        return any(split_item(edit)[0] in CHANGING for edit in self.edits)

    def validate(self) -> None:
        super().validate()
        if not 0 < len(self.edits) <= MAX_EDITS:
            raise InputError(f"give from 1 to {MAX_EDITS} edits, such as --rename OLD=NEW")

    def run(self, model: Model) -> Edited:
        editor = UndoableEditor(model)
        given_sizes(model, **self.sizes)  # Refuses a misspelt name even without verifying.
        editor.follow(self.edits)
        return Edited.of(editor)

    def check(self, result: Edited, written: Model) -> Edited:
        models = [*map(result.history.model_at, range(len(result.history))), written]
        checked = replace(result, checks=check_edits(models, result.edits, **self.sizes))
        verdict = checked.verdict
        if verdict.status == "verified":
            found = Verification("equal", trials=checked.checks[-1].trials)
        elif verdict.status == "checked":
            found = NOT_COMPARED
        else:
            found = Verification(
                "different" if verdict.status == "wrong" else "not verified", verdict.summary
            )
        return replace(checked, verification=found)
