"""Runs rules to a fixed point, after MNN's TemplateMerge.

A round offers every node to the rules, and after each change only its neighbours again. Rounds
repeat until one changes nothing, so that optimizing the result again would change nothing either.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from graphwright.core.editor import Editor
from graphwright.core.errors import GraphwrightError
from graphwright.core.history import Edit
from graphwright.core.model import MAIN, Model, Node, NodeId
from graphwright.core.progress import report_progress
from graphwright.core.shapes.call import UnprovedError
from graphwright.core.shapes.fact import Fact
from graphwright.core.targets import Target
from graphwright.passes.rewrite import guards
from graphwright.passes.rewrite.batching import batched
from graphwright.passes.rewrite.budget import LEAST_WEIGHT, Budget, OverdrawnError
from graphwright.passes.rewrite.declarations import drop_unproved_shapes
from graphwright.passes.rewrite.draft import Draft
from graphwright.passes.rewrite.index import IndexedEditor
from graphwright.passes.rewrite.inlining import draft_inlining
from graphwright.passes.rewrite.loops import Derivation, LoopWatch
from graphwright.passes.rewrite.proposal import (
    Change,
    Decline,
    Inline,
    Proposal,
    Remove,
    Replace,
    Unlock,
)
from graphwright.passes.rewrite.protection import Protection
from graphwright.passes.rewrite.replacing import NoGainError, draft_removal, draft_replacement
from graphwright.passes.rewrite.rule import ANY_NODE, PREPARATION_SET, WHOLE_MODEL, Rule
from graphwright.passes.rewrite.sentences import describe_change
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rewrite.worklist import Worklist

_FEW_READERS = 4
"""When a tensor is down to this many readers, one of them may now have it to itself."""
_PROGRESS_EVERY = 200

Place = tuple[str, str]
"""A rule and a tensor that it replaces, by which a step is known again in another run."""
EVERYWHERE = ""


def place_of(step: Edit) -> Place:
    replaced = (name for node in step.removed for name in node.outputs if name)
    return step.rule, next(replaced, step.dropped[0] if step.dropped else EVERYWHERE)


@dataclass(frozen=True)
class NearMiss:
    """A rule found its pattern in the final model, and did not fire."""

    rule: str
    node: NodeId | None
    label: str
    """What to call the node."""
    reason: str
    unlock: Unlock | None = None

    def to_json(self, original: Model) -> dict[str, object]:
        """A node that a rule made has no place in the original file."""
        is_original = self.node is not None and self.node in original.nodes
        return {
            "rule": self.rule,
            "node": original.address(self.node or 0) if is_original else None,
            "label": self.label,
            "reason": self.reason,
            "unlock": self.unlock and {self.unlock.option: self.unlock.value},
        }


class StepLimitError(Exception):
    """The user's limit on steps is reached."""


@dataclass
class Engine:
    editor: Editor
    rules: Sequence[Rule]
    budget: Budget
    target: Target | None = None
    max_steps: int | None = None
    withheld: Mapping[Place, str] = field(default_factory=dict)
    """Steps that must not be made, each with the reason."""
    facts_of_steps: list[Mapping[str, Fact]] = field(default_factory=list)
    near_misses: dict[tuple[str, NodeId | None], NearMiss] = field(default_factory=dict)
    loops: LoopWatch = field(default_factory=LoopWatch)
    facts: Mapping[str, Fact] = field(default_factory=dict)
    """What the last round knew."""

    @property
    def steps(self) -> Sequence[Edit]:
        return self.editor.steps

    def run(self, protection: Protection) -> None:
        while self.rules:
            steps_before = len(self.steps)
            self.near_misses.clear()
            indexed = IndexedEditor(self.editor, protection)
            _Round(self, indexed, self.editor.model()).run()
            self.facts = indexed.facts
            if len(self.steps) == steps_before:
                break

    def admit_step(self, facts: Mapping[str, Fact]) -> None:
        """Call it before a step is applied, with the facts that the step is based on."""
        if self.max_steps is not None and len(self.steps) >= self.max_steps:
            raise StepLimitError
        self.facts_of_steps.append(facts)
        if len(self.steps) % _PROGRESS_EVERY == 0:
            report_progress("Rewriting", len(self.steps) + 1)


@dataclass(frozen=True, slots=True)
class _Accepted:
    step: Edit
    draft: Draft
    link: Derivation | None


class _Round:
    def __init__(self, engine: Engine, editor: IndexedEditor, model: Model) -> None:
        self._engine = engine
        self._editor = editor
        self._view = GraphView(editor, engine.budget, engine.target)
        self._work = Worklist(engine.rules, editor.rank)
        self._boundary = guards.BoundaryGuard(model, editor) if editor.protection.boundary else None
        self._stale: set[NodeId] = set()
        """Nodes whose inputs are known better than when their outputs were inferred."""
        self._doubts_declarations = False

    def run(self) -> None:
        editor, upstream = self._editor, self._editor.protection.upstream
        for rule in self._engine.rules:
            if WHOLE_MODEL in rule.roots:
                self._view.move_to(MAIN)
                self._offer(rule, None)
        self._work.add(editor.nodes.values())
        while entry := self._work.pop():
            level, node_id = entry
            node = editor.nodes.get(node_id)
            if node is None:
                continue
            if node_id in self._stale:
                self._stale.remove(node_id)
                self._spread(editor.refresh(node))
            if node_id in upstream:
                continue
            self._view.move_to(node.graph)
            is_opaque = node_id in editor.opaque
            for rule in self._work.rules_for(node.op)[level]:
                if (not is_opaque or rule.takes_unknown(node)) and self._offer(rule, node):
                    break

    def _offer(self, rule: Rule, root: Node | None) -> bool:
        """Whether the rule changed the graph."""
        try:
            proposal = rule.propose(root, self._view) if root else rule.propose(self._view)
            if proposal is None:
                return False
            if isinstance(proposal, Decline):
                raise proposal
            accepted = self._as_batch(rule, root, proposal) or self._examine(rule, root, proposal)
        except (UnprovedError, NoGainError):
            return False
        except Decline as decline:
            self._note(rule, root, decline)
            return False
        except (OverdrawnError, GraphwrightError, OSError):
            raise
        except Exception as error:
            self._note(rule, root, rule.failure(error))
            return False
        if rule.set == PREPARATION_SET and not self._doubts_declarations:
            self._doubt_declarations()
        self._commit(accepted)
        return True

    def _doubt_declarations(self) -> None:
        """Before a node is respelt: the file may declare what ONNX wrongly inferred from it."""
        editor, self._doubts_declarations = self._editor, True
        if step := drop_unproved_shapes(editor.contents.frames, editor.facts):
            self._engine.admit_step(editor.facts)
            editor.apply(step, {})

    def _as_batch(self, rule: Rule, root: Node | None, proposal: Change) -> _Accepted | None:
        editor = self._editor
        if root is None or not isinstance(proposal, Replace) or editor.protection.named:
            return None

        def propose(node: Node) -> Proposal:
            is_root = (node.op in rule.roots or ANY_NODE in rule.roots) and node.graph == root.graph
            with suppress(UnprovedError, Decline):
                if is_root and node.id not in editor.opaque:
                    return rule.propose(node, self._view)
            return None

        with suppress(Decline, NoGainError):
            if batch := batched(proposal, editor, propose):
                return self._examine(rule, root, batch)
        return None

    def _note(self, rule: Rule, root: Node | None, decline: Decline) -> None:
        node_id = root.id if root else None
        miss = NearMiss(
            rule.name, node_id, root.label if root else "", decline.reason, decline.unlock
        )
        self._engine.near_misses[rule.name, node_id] = miss

    def _examine(self, rule: Rule, root: Node | None, proposal: Change) -> _Accepted:
        draft = Draft(self._editor)
        try:
            match proposal:
                case Replace():
                    draft_replacement(draft, proposal)
                case Remove():
                    draft_removal(draft, proposal)
                case Inline():
                    draft_inlining(draft, proposal)
                case _:
                    raise TypeError(f"a rule returns Replace, Decline or None, not {proposal!r}")
            step = draft.as_edit(rule.name, proposal.why or describe_change(draft, root))
            if isinstance(proposal, Replace) and proposal.only_if_smaller and step.node_change >= 0:
                raise NoGainError
            self._require_not_withheld(step)
            return _Accepted(step, draft, self._check(rule, root, draft, proposal))
        except BaseException:
            draft.abandon()
            raise

    def _require_not_withheld(self, step: Edit) -> None:
        withheld = self._engine.withheld
        if reason := withheld.get(place_of(step)) or withheld.get((step.rule, EVERYWHERE)):
            raise Decline(reason)

    def _check(
        self, rule: Rule, root: Node | None, draft: Draft, proposal: Change
    ) -> Derivation | None:
        engine, editor = self._engine, self._editor
        if not (draft.removed or draft.dropped or draft.frames):
            raise NoGainError
        if not isinstance(proposal, Remove):
            guards.require_acyclic(draft)
            guards.require_same_randomness(draft)
        if editor.protection.named:
            guards.require_protected_survive(draft)
        if self._boundary:
            self._boundary.require_respected(draft)
        # Inlining only uncovers nodes that the model ran already.
        if engine.target and isinstance(proposal, Replace):
            guards.require_supported(draft, engine.target)
        if isinstance(proposal, Replace):
            guards.require_rounding_hidden(rule, proposal, self._view.sensitivity)
            guards.require_zero_signs_hidden(rule, draft, self._view.sensitivity)
            engine.budget.require_room_for_weights(guards.tensor_growth(draft, LEAST_WEIGHT))
        if rule.woken_by:
            reason = f"the rule is off by default: {rule.off_because}"
            raise Decline(reason, Unlock("enable", rule.woken_by))
        link = None
        if root and draft.added:
            link = engine.loops.link(rule.name, root, editor, engine.steps)
        guards.charge(draft, engine.budget)
        return link

    def _commit(self, accepted: _Accepted) -> None:
        editor, step, facts = self._editor, accepted.step, accepted.draft.facts
        self._engine.admit_step(editor.facts)
        if accepted.link:
            self._engine.loops.remember(accepted.link, step)
        refined = [name for name, fact in facts.items() if fact is not editor.fact(name)]
        editor.apply(step, facts)
        self._view.sensitivity.forget(step)
        self._stale.update(node.id for node in step.rewired)
        self._stale.update(node.id for node in step.added if accepted.draft.frames)
        self._spread(refined)
        self._work.add(self._neighbours(step))

    def _spread(self, refined: Sequence[str]) -> None:
        for name in refined:
            readers = self._editor.readers(name)
            self._stale.update(readers)
            self._work.add(readers.values())

    def _neighbours(self, step: Edit) -> Iterator[Node]:
        editor = self._editor
        yield from (*step.added, *step.rewired)
        for name in (*step.stored, *(name for node in step.added for name in node.outputs)):
            yield from editor.readers(name).values()
        for name in dict.fromkeys(name for node in step.removed for name in node.inputs):
            if len(readers := editor.readers(name)) <= _FEW_READERS:
                yield from readers.values()
                if producer := editor.producers.get(name):
                    yield producer
        for node in step.rewired:
            for name in node.outputs:
                if len(readers := editor.readers(name)) <= _FEW_READERS:
                    yield from readers.values()
