"""Raises a model's opset, a version at a time, so that the model is valid after every step."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from onnx import helper

from graphwright.core import dtypes
from graphwright.core.errors import InputError
from graphwright.core.history import Edit
from graphwright.core.model import Model
from graphwright.core.operators import NEWEST_OPSETS
from graphwright.core.shapes.call import UnprovedError
from graphwright.passes.rewrite.adapters import adapted, needs_adapting, resize_with_rounding
from graphwright.passes.rewrite.draft import Draft
from graphwright.passes.rewrite.index import IndexedEditor
from graphwright.passes.rewrite.proposal import Decline, Replace, Value
from graphwright.passes.rewrite.replacing import draft_replacement
from graphwright.passes.rewrite.validity import FIRST_OPSET, LOWEST_OPSET
from graphwright.runtime.kernels import newest_runtime_opset, runtime_can_run, types_lost_in

RAISE_OPSET = "raise-opset"


def require_reachable(model: Model, wanted: int) -> None:
    """Refuses at once what no conversion could achieve."""
    current = model.opset
    if wanted < min(current, LOWEST_OPSET):
        raise InputError(
            f"opset {current} cannot be lowered to {wanted}; the limit is {LOWEST_OPSET}"
        )
    if wanted < current:
        return
    if 0 < current < FIRST_OPSET:
        raise InputError(f"opset {current} is too old to raise; the oldest is {FIRST_OPSET}")
    if wanted < FIRST_OPSET:
        raise InputError(f"opset {wanted} is too old to ask for; the oldest is {FIRST_OPSET}")
    if wanted > (newest := NEWEST_OPSETS[""]):
        raise InputError(f"there is no opset {wanted} that we know; the newest is {newest}")
    highest, obstacle = highest_opset(model)
    if wanted > highest:
        raise InputError(
            f"cannot raise the opset to {wanted}: above {highest}, ONNX Runtime cannot run "
            f"{obstacle}; ask for opset {highest}"
        )


def highest_opset(model: Model) -> tuple[int, str]:
    """The last opset in which ONNX Runtime still runs the model, and what stops it after that."""
    ops = {node.op for node in model.nodes.values() if node.is_standard}
    running = sorted(op for op in ops if runtime_can_run(op, model.opset))
    for opset in range(model.opset + 1, newest_runtime_opset() + 1):
        if lost := [op for op in running if runtime_can_run(op, opset) is False]:
            return opset - 1, ", ".join(lost)
    return max(model.opset, newest_runtime_opset()), "any model"


def raise_opset(editor: IndexedEditor, wanted: int) -> Iterator[Edit]:
    """Applies each step after yielding it. Versions that change no node get no step."""
    reached = editor.contents.header.opset
    # An Upsample can only enlarge, which the Resize that it becomes in opset 10 no longer shows.
    enlarged = {node.output for node in editor.nodes.values() if node.op == "Upsample"}
    for opset in range(reached + 1, wanted + 1):
        values = dict(_conversions(editor, opset, enlarged))
        for graph, opsets in editor.inference.opsets.items():
            editor.inference.opsets[graph] = {**opsets, "": opset}
        if not values and opset < wanted:
            continue
        draft = Draft(editor)
        try:
            draft_replacement(draft, Replace(list(values), by=list(values.values())))
        except Decline as decline:
            raise InputError(f"cannot raise the opset to {opset}: {decline.reason}") from decline
        _set_opset(draft, opset)
        step = draft.as_edit(RAISE_OPSET, _sentence(reached, opset, draft))
        yield step
        editor.apply(step, draft.facts)
        reached = opset


def _conversions(
    editor: IndexedEditor, opset: int, enlarged: set[str]
) -> Iterable[tuple[str, Value]]:
    for node in editor.nodes.values():
        if not node.is_standard or editor.opset(node.graph) >= opset:
            continue
        try:
            types = editor.inference.possible_types(node.input(0))
            if lost := types & types_lost_in(node.op, opset):
                raise Decline(f"ONNX Runtime cannot run it there in {dtypes.type_name(min(lost))}")
            if needs_adapting(node, types, opset):
                call = editor.inference.call(node, proving=False)
                if opset == 11 and node.output in enlarged:
                    new = resize_with_rounding(call, only_enlarges=True)
                else:
                    new = adapted(call, opset)
                yield from Replace(node, by=new).values.items()
        except (Decline, UnprovedError) as error:
            raise InputError(
                f"cannot raise the opset to {opset}, because of the {node.op} at {node.label}: "
                f"{error}; ask for opset {opset - 1}"
            ) from error


def _set_opset(draft: Draft, opset: int) -> None:
    contents = draft.editor.contents
    needed = helper.find_min_ir_version_for([helper.make_opsetid("", opset)])
    draft.header["opsets"] = {**contents.header.opsets, "": opset}
    draft.header["ir_version"] = max(contents.header.ir_version, needed)
    for frame in contents.frames.values():
        if frame.opsets and "" in frame.opsets:
            draft.frames[frame.id] = replace(frame, opsets={**frame.opsets, "": opset})


def _sentence(old: int, new: int, draft: Draft) -> str:
    ops = ", ".join(sorted({node.op for node in draft.removed.values()} - {"Constant"}))
    change = f", which spells {ops} differently" if ops else "; no node needs to change"
    return f"The opset rises from {old} to {new}{change}."
