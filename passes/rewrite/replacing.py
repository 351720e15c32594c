"""Works out what a Replace or a Remove comes to: nodes removed, added and rewired."""

from dataclasses import replace

from onnx import NodeProto

from graphwright.core.model import Node
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.building import Builder
from graphwright.passes.rewrite.draft import Draft
from graphwright.passes.rewrite.proposal import Decline, Output, Remove, Replace, op

_MAX_STEM = 60
"""New names grow from old ones, and must not grow without end."""


class NoGainError(Exception):
    """The proposal would leave the graph as it is, or no smaller. It is not even a near miss."""


def draft_removal(draft: Draft, proposal: Remove) -> None:
    editor = draft.editor
    for name in (*proposal.constants, *(name for n in proposal.nodes for name in n.outputs)):
        if name and editor.is_used(name):
            raise Decline(f"{name} is still needed")
    for node in proposal.nodes:
        draft.remove(node)
    for function in proposal.functions:
        for graph in editor.snapshot(function):
            draft.remove_graph(graph)
    draft.sweep(proposal.constants)


def draft_replacement(draft: Draft, proposal: Replace) -> None:
    editor, values = draft.editor, proposal.values
    for name in values:
        _remove_producer(draft, name)
    roots = list(draft.removed.values())
    builders: dict[int, Builder] = {}
    for name, value in values.items():
        graph = editor.homes[name]
        if graph not in builders:
            builders[graph] = Builder(draft, graph)
        if isinstance(value, Output) and name in editor.producers:
            builders[graph].wanted_names.setdefault(value, name)
    renames: dict[str, str] = {}
    taken_over: list[str] = []
    for name, value in values.items():
        builder = builders[editor.homes[name]]
        builder.stem = name[-_MAX_STEM:]
        if isinstance(value, Tensor) and _keeps_its_name(draft, name, value):
            if editor.is_used(name):
                draft.store(name, value, editor.homes[name])
            continue
        source = builder.name_of(value)
        if source == name and isinstance(value, str):
            raise NoGainError
        if source == name:
            continue
        draft.require_fits(name, draft.fact(source))
        if not editor.is_pinned(name):
            renames[name] = source
        elif source not in renames and _can_take_over(draft, source, name):
            renames[source] = name
            taken_over.append(source)
        elif source not in renames and _is_constant_of_function(draft, source, name):
            renames[source] = name
            draft.store(name, editor.contents.initializers[source].tensor, editor.homes[name])
        else:
            _copy(draft, builder, source, name)
    if renames:
        draft.rename(_resolved(renames), also_producers=taken_over)
    draft.sweep(values)
    _require_replaced_whole(draft, roots, proposal)
    _require_absorbed(draft, proposal)
    _pass_on_names(draft, roots)


def _remove_producer(draft: Draft, name: str) -> None:
    editor = draft.editor
    if name not in editor.homes:
        raise Decline(f"there is no tensor {name!r}")
    node = editor.producers.get(name)
    if node is None:
        if name in editor.given or editor.is_pinned(name):
            raise Decline(f"{name} is part of the interface")
        return
    draft.remove(node)


def _require_replaced_whole(draft: Draft, roots: list[Node], proposal: Replace) -> None:
    for name in (name for root in roots for name in root.outputs):
        if (
            name
            and name not in proposal.values
            and (draft.uses(name) or draft.editor.is_pinned(name))
        ):
            raise Decline(f"its output {name} is needed too")


def _keeps_its_name(draft: Draft, name: str, tensor: Tensor) -> bool:
    editor = draft.editor
    if name not in editor.producers:
        return False
    return editor.is_pinned(name) or not editor.equal_constant(tensor, editor.homes[name])


def _can_take_over(draft: Draft, source: str, name: str) -> bool:
    """Whether the node that makes `source` can write it under the pinned `name` instead."""
    editor = draft.editor
    node = editor.producers.get(source)
    if node is None or node.id in draft.removed or editor.is_pinned(source):
        return False
    return node.graph == editor.homes[name] and not any(
        other in editor.protection.upstream for other in (node.id, *editor.readers(source))
    )


def _is_constant_of_function(draft: Draft, source: str, name: str) -> bool:
    """It is saved as a Constant node, which can take over `name` as any other node can."""
    editor, home = draft.editor, draft.editor.homes[name]
    stored = editor.contents.initializers.get(source)
    is_free = stored is not None and stored.graph == home and not editor.is_pinned(source)
    return is_free and editor.contents.frames[home].function is not None


def _copy(draft: Draft, builder: Builder, source: str, name: str) -> None:
    """Two names that must both stay need an Identity between them."""
    if draft.editor.producers[name].op == "Identity":
        raise NoGainError
    copy = op.Identity(source)
    builder.wanted_names[Output(copy, 0)] = name
    builder.name_of(copy)


def _resolved(renames: dict[str, str]) -> dict[str, str]:
    """A name that is replaced by one that is itself taken over ends up as the latter's new name."""
    return {old: renames.get(new, new) for old, new in renames.items()}


def _require_absorbed(draft: Draft, proposal: Replace) -> None:
    for node in proposal.absorbing:
        if node.id not in draft.removed:
            needed = next((name for name in node.outputs if name and draft.uses(name)), node.output)
            raise Decline(f"the middle tensor {needed} is needed elsewhere")


def _pass_on_names(draft: Draft, roots: list[Node]) -> None:
    """A new node takes the name and the notes of an old one, and so stays in its scope."""
    if not roots or not draft.added:
        return
    by_output = {name: root for root in roots for name in root.outputs}
    by_op = {node.op: node for node in reversed(draft.removed.values())}
    for node in list(draft.added.values()):
        root = by_output.get(node.outputs[0], roots[0])
        parent = root if root.op == node.op else by_op.get(node.op, root)
        if node.id in draft.sources:
            parent = draft.editor.contents.nodes[draft.sources[node.id]]
        name = parent.name
        if name and parent.op != node.op:
            scope, slash, _ = name.rpartition("/")
            name = f"{scope}/{node.op_type}" if slash else f"{name[-_MAX_STEM:]}_{node.op_type}"
        draft.added[node.id] = replace(node, name=name, extras=_notes(parent))


def _notes(node: Node) -> bytes:
    if not node.extras:
        return b""
    proto = NodeProto.FromString(node.extras)
    proto.ClearField("attribute")
    return bytes(proto.SerializeToString())
