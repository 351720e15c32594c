"""Lowers a model's opset, a version at a time, so that the model is valid after every step.

Before it leaves a version, each node that the next older one cannot express is spelt out, in a
step of its own. One more step then respells the remaining nodes and changes the number.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from onnx import ModelProto, TensorProto, helper

from graphwright.core.errors import InputError
from graphwright.core.history import Edit
from graphwright.core.io.decode import function_defaults
from graphwright.core.model import MAIN, Node
from graphwright.core.operators import NEWEST_OPSETS, schema_of
from graphwright.core.shapes.call import UnprovedError
from graphwright.passes.lowering.element_types import TypeCheck, in_other_types
from graphwright.passes.lowering.respelling import respelt
from graphwright.passes.lowering.spelling_out import must_be_spelt_out, spellings
from graphwright.passes.rewrite.budget import Budget
from graphwright.passes.rewrite.draft import Draft
from graphwright.passes.rewrite.index import IndexedEditor
from graphwright.passes.rewrite.inlining import draft_inlining
from graphwright.passes.rewrite.proposal import Decline, Inline, Replace, Value
from graphwright.passes.rewrite.replacing import draft_replacement
from graphwright.passes.rewrite.rule import PREPARATION_SET
from graphwright.passes.rewrite.validity import require_well_formed
from graphwright.passes.rewrite.view import GraphView

LOWER_OPSET = "lower-opset"
SETS_BEFORE_LOWERING = frozenset(
    {PREPARATION_SET, "cleanup", "constants", "control-flow", "functions"}
)
"""Their rules make operands constant and shapes known, and fuse nothing."""

_IR_WITH_TRAINING = 7
_IR_WITH_FUNCTIONS = 8
"""It also brought optional and sparse values."""
_IR_WITH_FUNCTION_DEFAULTS = 9
_IR_WITH_OVERLOADS = 10


def lower_opset(editor: IndexedEditor, wanted: int) -> Iterator[Edit]:
    """Applies each step after yielding it. Versions that change no node get no step."""
    _assume_types_of_calls(editor)
    lowering = _Lowering(editor)
    highest = max(map(editor.opset, editor.members))
    for opset in range(min(highest, NEWEST_OPSETS[""] + 1), wanted, -1):
        yield from lowering.spell_out(opset)
        yield from lowering.leave(opset, is_last=opset - 1 == wanted)


def _assume_types_of_calls(editor: IndexedEditor) -> None:
    """A tensor whose type is not proved has the one that the file and all calls agree on."""
    for name, fact in list(editor.facts.items()):
        types = editor.inference.possible_types(name) - {TensorProto.UNDEFINED}
        if not fact.dtype and len(types) == 1:
            editor.facts[name] = replace(fact, dtype=types.pop())


class _Lowering:
    def __init__(self, editor: IndexedEditor) -> None:
        self._editor = editor
        self._view = GraphView(editor, Budget(math.inf), None)
        self._types = TypeCheck(editor)
        self._stated = max(map(editor.opset, editor.members))
        """The opset that the model states, which lags behind while no node has to change."""

    def spell_out(self, opset: int) -> Iterator[Edit]:
        """What is put in a node's place may have to be spelt out in turn."""
        pending = self._redefined_nodes(opset)
        for node in pending:  # The list grows as we go.
            if node.id not in self._editor.nodes or not self._is_redefined(node, opset):
                continue
            current = self._editor.nodes[node.id]
            with self._blaming(current, opset):
                require_well_formed(current, opset)
                if not must_be_spelt_out(current, opset):
                    continue
                if self._stated > opset:
                    yield from self._change_opset(opset, {}, is_last=False)
                draft = self._spelt_out(current)
            why = f"Opset {opset - 1} has no such {node.op}, so {node.label} is spelt out."
            step = draft.as_edit(LOWER_OPSET, why)
            yield step
            self._editor.apply(step, draft.facts)
            pending.extend(step.added)

    def leave(self, opset: int, *, is_last: bool) -> Iterator[Edit]:
        values: dict[str, Value] = {}
        for node in self._redefined_nodes(opset):
            with self._blaming(node, opset):
                call = self._editor.inference.call(node, proving=False)
                fault = self._types.fault_in(node, opset)
                new = in_other_types(call, fault) if fault else respelt(call, opset)
                if new is not None:
                    values.update(Replace(node, by=new).values)
        inference = self._editor.inference
        for graph, opsets in inference.opsets.items():
            inference.opsets[graph] = {**opsets, "": min(opsets.get("", 0), opset - 1)}
        if values or is_last:
            yield from self._change_opset(opset - 1, values, is_last=is_last)

    def _redefined_nodes(self, opset: int) -> list[Node]:
        return [node for node in self._editor.nodes.values() if self._is_redefined(node, opset)]

    def _is_redefined(self, node: Node, opset: int) -> bool:
        """Whether its operator has another definition, or none, in the opset before this one."""
        if not node.is_standard or self._editor.opset(node.graph) < opset:
            return False
        with self._blaming(node, self._editor.opset(node.graph)):
            if not self._editor.is_known(node):
                raise Decline("that version of the operator is newer than any that we know")
        schema = schema_of(node.op, opset)
        if schema is None:
            return schema_of(node.op, opset - 1) is not None or node.op == "GroupNormalization"
        return schema.since_version == opset or self._types.may_lose_kernel(node.op, opset)

    def _spelt_out(self, node: Node) -> Draft:
        """By the first way that works."""
        self._view.move_to(node.graph)
        reasons: list[Exception] = []
        for spell in spellings(node):
            draft = Draft(self._editor)
            try:
                proposal = spell(node, self._view)
                if isinstance(proposal, Inline):
                    draft_inlining(draft, proposal)
                else:
                    draft_replacement(draft, proposal)
            except (Decline, UnprovedError) as error:
                draft.abandon()
                reasons.append(error)
            else:
                return draft
        raise reasons[0]

    def _change_opset(
        self, opset: int, values: dict[str, Value], *, is_last: bool
    ) -> Iterator[Edit]:
        editor, draft = self._editor, Draft(self._editor)
        try:
            draft_replacement(draft, Replace(list(values), by=list(values.values())))
        except Decline as decline:
            raise InputError(
                f"cannot lower the opset to {opset}: {decline.reason}; "
                f"the lowest opset that works is {opset + 1}"
            ) from decline
        header = editor.contents.header
        draft.header["opsets"] = {**header.opsets, "": min(header.opset, opset)}
        for frame in editor.contents.frames.values():
            if frame.opsets and frame.opsets.get("", 0) > opset:
                draft.frames[frame.id] = replace(frame, opsets={**frame.opsets, "": opset})
        ops = ", ".join(sorted({editor.producers[name].op for name in values}))
        change = f", which spells {ops} differently" if ops else "; no node needs to change"
        why = f"The opset falls from {self._stated} to {opset}{change}."
        if is_last and (needed := _ir_version_for(editor, opset)) < header.ir_version:
            draft.header["ir_version"] = needed
            why += f" The IR version falls to {needed}."
        step = draft.as_edit(LOWER_OPSET, why)
        yield step
        editor.apply(step, draft.facts)
        self._stated = opset

    @contextmanager
    def _blaming(self, node: Node, opset: int) -> Iterator[None]:
        try:
            yield
        except (Decline, UnprovedError) as error:
            is_in_function = self._view.is_in_function(node)
            advice = " (it is in a function: try --inline-functions)" if is_in_function else ""
            raise InputError(
                f"cannot lower the opset to {opset - 1}, because of the {node.op} at {node.label}: "
                f"{error}{advice}; the lowest opset that works is {opset}"
            ) from error


def _ir_version_for(editor: IndexedEditor, opset: int) -> int:
    """The oldest version of the file format that holds the model. Runtimes refuse newer ones."""
    header, frames = editor.contents.header, editor.contents.frames
    extras = ModelProto.FromString(header.extras)
    if extras.configuration or any(f.dtype > TensorProto.BFLOAT16 for f in editor.facts.values()):
        return header.ir_version
    opsets = [helper.make_opsetid(*each) for each in {**header.opsets, "": opset}.items()]
    needed = [helper.find_min_ir_version_for(opsets, ignore_unknown=True)]
    if extras.training_info:
        needed.append(_IR_WITH_TRAINING)
    if not all(port.dtype for port in (*frames[MAIN].inputs, *frames[MAIN].outputs)):
        needed.append(_IR_WITH_FUNCTIONS)
    for frame in frames.values():
        if frame.function:
            needed.append(_IR_WITH_FUNCTIONS)
            if function_defaults(frame):
                needed.append(_IR_WITH_FUNCTION_DEFAULTS)
            if frame.function.overload or frame.value_info:
                needed.append(_IR_WITH_OVERLOADS)
    return max(needed)
