"""What every rewrite must respect, whichever rule proposed it. Each guard raises a Decline."""

from collections.abc import Iterable

from graphwright.core.history import Stored
from graphwright.core.model import Model, Node
from graphwright.core.operators import RANDOM, RESHAPING
from graphwright.core.targets import Target
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.budget import Budget, node_bytes
from graphwright.passes.rewrite.draft import Draft
from graphwright.passes.rewrite.index import IndexedEditor
from graphwright.passes.rewrite.proposal import Decline, Replace, Unlock
from graphwright.passes.rewrite.protection import boundaries_above
from graphwright.passes.rewrite.rule import CUSTOM_SET, Rule
from graphwright.passes.rewrite.sensitivity import RoundingFlow, may_hold_zero

_ALWAYS_FOLDED = RESHAPING | {"Add", "Mul"}
_NONE: frozenset[str] = frozenset()


def require_acyclic(draft: Draft) -> None:
    """Nothing that the new nodes read may depend on what they replace."""
    editor, rank = draft.editor, draft.editor.rank
    lowest = min((rank[node_id] for node_id in draft.removed), default=0)
    sources = [*draft.renamed.values(), *(n for new in draft.added.values() for n in new.inputs)]
    made = {name: node for node in draft.added.values() for name in node.outputs}
    made.update((name, node) for node in draft.rewired.values() for name in node.outputs)

    def above(name: str) -> Node | None:
        node = made.get(name) or editor.producers.get(name)
        if node is None or name in draft.stored:
            return None
        return node if name in made or rank[node.id] >= lowest else None

    def inputs_of(node: Node) -> list[str]:
        readers = [node] if node.id in draft.added else editor.with_nested(node)
        return [read for n in readers for read in draft.rewired.get(n.id, n).inputs]

    finished: set[str] = set()
    on_path: set[str] = set()
    pending = [(name, False) for name in sources]
    while pending:
        name, leaving = pending.pop()
        if leaving:
            on_path.remove(name)
            finished.add(name)
        elif name in on_path:
            raise Decline(f"it would make {name} depend on itself")
        elif name and name not in finished and (node := above(name)):
            on_path.add(name)
            pending.append((name, True))
            pending.extend((read, False) for read in inputs_of(node))


def require_same_randomness(draft: Draft) -> None:
    """A random operator that a model runs is never folded, merged or dropped."""
    lost = sum(is_random(node, draft.editor) for node in draft.removed.values())
    if lost and lost > sum(is_random(node, draft.editor) for node in draft.added.values()):
        raise Decline("it would drop a random operator")


def is_random(node: Node, editor: IndexedEditor) -> bool:
    if node.op == "Dropout":
        return bool(node.input(2)) and editor.fact(node.inputs[2]).values != (0,)
    return node.op in RANDOM


def require_rounding_hidden(rule: Rule, proposal: Replace, sensitivity: RoundingFlow) -> None:
    """Our rules round in another order only where no later node makes the last bit count."""
    if rule.accuracy == "rounding" and rule.set != CUSTOM_SET:
        for name in proposal.rounds:
            sensitivity.require_rounding_hidden(name)


def require_zero_signs_hidden(rule: Rule, draft: Draft, sensitivity: RoundingFlow) -> None:
    """Which zero ONNX Runtime's Max, Min and Where give depends on the shapes of their operands.

    For Max and Min it even depends on the element's place. So they stay where the sign would show.
    """
    if rule.set == CUSTOM_SET:
        return
    for node in draft.removed.values():
        if node.op not in ("Max", "Min", "Where"):
            continue
        operands = [draft.fact(name).constant for name in node.inputs]
        if node.op == "Where":
            operands = operands[1:]
            is_open = any(new.op == "Where" for new in draft.added.values())
        else:
            is_open = sum(map(may_hold_zero, operands)) > 1
        if is_open and any(may_hold_zero(each, negative=True) for each in operands):
            sensitivity.require_zero_sign_hidden(node.output)


def require_supported(draft: Draft, target: Target) -> None:
    """A node that the device rejects may only take the place of one of its own kind."""
    call = draft.editor.inference.call
    folded: set[str] = set()
    for node in draft.added.values():
        is_constant = all(n in folded or draft.fact(n).constant for n in node.inputs if n)
        if is_constant and node.op in _ALWAYS_FOLDED:
            folded.update(node.outputs)  # It never reaches the device.
            continue
        rejection = target.rejection(call(node, proving=False), folded)
        # A dynamic shape is no fault of the operator: it kept the old nodes off the device too.
        if (
            rejection
            and rejection.kind != "shape"
            and not any(
                old.op == node.op and target.rejection(call(old, proving=False))
                for old in draft.removed.values()
            )
        ):
            reason = f"it would bring in a {node.op} that {target.name} cannot run"
            raise Decline(f"{reason}: {rejection.sentence}", Unlock("target"))


def tensor_growth(draft: Draft, least_size: int = 0) -> int:
    """The bytes that the change adds in initializers and attributes of at least that size."""

    def total(initializers: Iterable[Stored], nodes: Iterable[Node]) -> int:
        values = [stored.tensor for stored in initializers]
        values += (value for node in nodes for value in node.attributes.values())
        return sum(v.nbytes for v in values if isinstance(v, Tensor) and v.size >= least_size)

    dropped = (draft.editor.contents.initializers[name] for name in draft.dropped)
    made = total(draft.stored.values(), draft.added.values())
    return made - total(dropped, draft.removed.values())


def charge(draft: Draft, budget: Budget) -> None:
    growth = tensor_growth(draft)
    growth += sum(map(node_bytes, draft.added.values())) + sum(len(n) + 16 for n in draft.stored)
    growth -= sum(map(node_bytes, draft.removed.values())) + sum(map(len, draft.dropped))
    budget.require_room(growth)
    budget.spent += growth


def require_protected_survive(draft: Draft) -> None:
    """A kept tensor inside a branch must not go with it."""
    protection = draft.editor.protection
    gone = [name for node in draft.removed.values() for name in node.outputs]
    for name in protection.named.intersection([*gone, *draft.dropped]) - draft.facts.keys():
        if name not in draft.renamed.values():
            unlock = Unlock("keep", name) if name in protection.kept else None
            raise Decline(f"{name} would be lost, and it must be kept", unlock)


class BoundaryGuard:
    """Compares the boundary tensors that a value depends on, before a rewrite and after it."""

    def __init__(self, model: Model, editor: IndexedEditor) -> None:
        self._upstream = editor.protection.upstream
        self._tensors = editor.protection.boundary
        self._above = boundaries_above(model, self._tensors)

    def require_respected(self, draft: Draft) -> None:
        above = dict.fromkeys(draft.stored, _NONE)
        for node in draft.added.values():
            found = _NONE.union(*(above.get(n, self._above.get(n, _NONE)) for n in node.inputs))
            above.update(dict.fromkeys(node.outputs, found))
        kept_names = [name for name in above if name in draft.editor.homes]
        for old, new in (*draft.renamed.items(), *zip(kept_names, kept_names, strict=True)):
            after = above.get(new, self._above.get(new, _NONE))
            for tensor in sorted(self._above.get(old, _NONE) ^ after):
                verb = "reach across" if tensor in after else "bypass"
                reason = f"it would {verb} the boundary {tensor}, so it was rolled back"
                raise Decline(reason, Unlock("boundary", tensor))
        for node_id in (*draft.removed, *draft.rewired):
            if tensor := self._upstream.get(node_id, ""):
                reason = f"it would change a node upstream of the boundary {tensor}"
                raise Decline(reason, Unlock("boundary", tensor))
        self._above.update((name, found) for name, found in above.items() if found)
