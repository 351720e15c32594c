"""What a rule may ask of the graph. Nothing here changes it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from graphwright.core import dtypes
from graphwright.core.model import MAIN, Graph, GraphId, Node
from graphwright.core.operators import default_attributes
from graphwright.core.order import running_order
from graphwright.core.shapes.call import Call, PartialShape, known
from graphwright.core.shapes.dims import Dim, at_least, nominal
from graphwright.core.shapes.fact import Fact, Shape
from graphwright.core.shapes.layout import broadcast_shapes
from graphwright.core.targets import Target
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.budget import Budget
from graphwright.passes.rewrite.index import IndexedEditor
from graphwright.passes.rewrite.proposal import Decline, Unlock
from graphwright.passes.rewrite.sensitivity import RoundingFlow
from graphwright.passes.rewrite.validity import signature_of

MAX_SIBLINGS = 256
"""Each reader of a tensor may look at all the others, which must not take quadratic time."""


class GraphView:
    """The graph around the node on offer.

    `shape` and `rank` end the rule as "no match" where they are not known.
    """

    def __init__(self, editor: IndexedEditor, budget: Budget, target: Target | None) -> None:
        self._editor = editor
        self._graph: GraphId = MAIN
        self.budget = budget
        self.target = target
        self.sensitivity = RoundingFlow(editor)
        self.opset = editor.opset(MAIN)

    def move_to(self, graph: GraphId) -> None:
        self._graph, self.opset = graph, self._editor.opset(graph)

    # Structure

    def producer(self, name: str, *ops: str) -> Node | None:
        """The standard node of this graph that makes the tensor, if it is one of `ops` (or any)."""
        node = self._editor.producers.get(name)
        return node if node and (not ops or node.op in ops) and self._is_open(node) else None

    def readers(self, name: str, *ops: str) -> list[Node]:
        """The standard nodes of this graph that read the tensor and are one of `ops` (or any)."""
        nodes = islice(self._editor.readers(name).values(), MAX_SIBLINGS)
        return [node for node in nodes if (not ops or node.op in ops) and self._is_open(node)]

    def only_reader(self, name: str, *ops: str) -> Node | None:
        """The one node that reads the tensor, if nothing else needs it."""
        if not self.is_private(name):
            return None
        return next(iter(self.readers(name, *ops)), None)

    def is_private(self, name: str) -> bool:
        """Whether exactly one node reads the tensor, and it is neither an output nor kept."""
        return self.use_count(name) == 1 and not self._editor.is_pinned(name)

    def require_private(self, name: str) -> None:
        """Declines before costly work, where a rewrite would repeat what others still need."""
        protection = self._editor.protection
        if name in protection.kept:
            raise Decline(f"the middle tensor {name} is kept", Unlock("keep", name))
        # A boundary is for the engine to defend, which records the rewrite as rolled back.
        if not self.is_private(name) and name not in protection.boundary:
            raise Decline(f"the middle tensor {name} is needed elsewhere")

    def use_count(self, name: str) -> int:
        """The nodes that read the tensor, in any graph, and one more if it is an output."""
        return len(self._editor.readers(name)) + (1 if self._editor.is_pinned(name) else 0)

    def is_pinned(self, name: str) -> bool:
        """Whether the tensor is an output or kept, and so must stay under its name."""
        return self._editor.is_pinned(name)

    def has_operator(self, op: str) -> bool:
        """Whether both the opset and the target have it."""
        in_target = self.target is None or not self.target.operator_rejection(op, self.opset)
        return in_target and signature_of(op, self.opset) is not None

    @property
    def has_complete_runtime(self) -> bool:
        """Whether there is a target, and it runs the whole standard as ONNX Runtime does."""
        return self.target is not None and self.target.has_whole_standard

    def target_lists(self, op: str) -> bool:
        """Whether the target names this vendor's operator, which a rule may then write."""
        return self.target is not None and self.target.lists(op)

    def is_known(self, node: Node) -> bool:
        """Whether it is a standard operator in a version that we know, or calls a function."""
        return self._editor.is_known(node)

    def in_running_order(self, nodes: Iterable[Node]) -> Sequence[Node]:
        """For nodes without bodies."""
        return running_order(nodes, {})

    def _is_open(self, node: Node) -> bool:
        return node.graph == self._graph and node.id not in self._editor.opaque

    # Facts

    def fact(self, name: str) -> Fact:
        return self._editor.fact(name)

    def dtype(self, name: str) -> int:
        """An `onnx.TensorProto` type, or 0 if it is not known."""
        return self._editor.fact(name).dtype

    def shape(self, name: str) -> Shape:
        """Integers and symbols. Two of them compare equal only if they are proved equal."""
        return known(self._editor.fact(name).shape)

    def rank(self, name: str) -> int:
        return len(self.shape(name))

    def constant(self, name: str) -> Tensor | None:
        """The value, if no caller can change it. `.numpy()` reads it."""
        return self._editor.fact(name).constant

    def scalar(self, name: str) -> float | None:
        """The value of a numeric constant with one element, whatever its rank."""
        tensor = self._editor.fact(name).constant
        if tensor is None or tensor.dtype not in dtypes.NATIVE or tensor.size != 1:
            return None
        value: float = tensor.numpy().item()
        return value

    def attributes(self, node: Node) -> dict[str, Any]:
        """Those that the node states, and the defaults of the others."""
        return {**default_attributes(node.op, self.opset), **node.attributes}

    def call(self, node: Node) -> Call:
        """Reads a node's axes, permutation and the like the same way in every opset."""
        return self._editor.inference.call(node, proving=False)

    def at_least(self, dim: Dim, bound: Dim) -> bool:
        """Whether that is proved for every run that the original model completes."""
        return at_least(dim, bound, self._editor.inference.nonzero)

    def broadcast(self, *shapes: PartialShape) -> Shape:
        """What the shapes broadcast to, if they do."""
        simplest = self._editor.inference.equalities.simplest
        return tuple(simplest(known(size)) for size in broadcast_shapes(*shapes))

    def may_demand_equal(self, first: Shape, second: Shape, at: Node) -> bool:
        """Whether a kernel that fails unless the sizes are equal may take the place of `at`.

        `at` must broadcast them, so that they differ only where one is 1. They must be proved
        equal or go by one name. In that case the kernel has to stay and fail, or the result would
        have another shape, so an output must need its elements.
        """
        if first == second:
            return True
        if len(first) != len(second) or at.output in self._editor.inference.unneeded:
            return False
        pairs = zip(first, second, strict=True)
        return all(self._names_of(a) & self._names_of(b) for a, b in pairs)

    def _names_of(self, size: Dim) -> set[Dim]:
        """What the size is in terms of the inputs' names, and what the outputs call it."""
        return {nominal(size), *self._editor.output_names.get(nominal(size), ())}

    # For rules that look beyond the neighbours

    def twins(self, node: Node) -> Iterator[Node]:
        """Earlier nodes in sight with the same operator and inputs, in any order that commutes."""
        for other in islice(self._editor.same_operator_and_inputs(node), MAX_SIBLINGS):
            if (
                other is not node
                and other.id not in self._editor.opaque
                and self._is_before(other, node)
            ):
                yield other

    def holder_of(self, fact: Fact, before: Node) -> str | None:
        """An earlier tensor in sight that is proved to hold these symbolic elements."""
        for node in self._editor.first_holders(fact, before.graph):
            if self._is_before(node, before):
                return node.output
        return None

    def _is_before(self, first: Node, second: Node) -> bool:
        rank = self._editor.rank
        if (rank[first.id], first.id) >= (rank[second.id], second.id):
            return False
        return first.graph == second.graph or self._editor.is_visible(first.output, second.graph)

    def model_inputs(self) -> list[str]:
        """Those that are in sight: a function sees none."""
        names = (port.name for port in self._editor.contents.frames[MAIN].inputs)
        return [name for name in names if self._editor.is_visible(name, self._graph)]

    def is_in_sight(self, name: str, of: str) -> bool:
        """Whether `name` can be read wherever the tensor `of` can."""
        return self._editor.is_visible(name, self._editor.homes[of])

    def all_nodes(self) -> Iterator[Node]:
        """In every graph."""
        return iter(self._editor.nodes.values())

    def initializers(self) -> Iterator[tuple[str, Tensor]]:
        """In every graph, but for those that a caller may override or the user has protected."""
        editor = self._editor
        outer_first = sorted(editor.contents.initializers.items(), key=lambda item: item[1].graph)
        for name, (_, tensor) in outer_first:
            if name not in editor.given and name not in editor.protection.named:
                yield name, tensor

    def is_protected(self, name: str) -> bool:
        """Whether a node that must not change makes or reads the tensor."""
        editor = self._editor
        upstream, producer = editor.protection.upstream, editor.producers.get(name)
        if producer and producer.id in upstream:
            return True
        return bool(upstream) and any(reader in upstream for reader in editor.readers(name))

    def functions(self) -> list[Graph]:
        return [frame for frame in self._editor.contents.frames.values() if frame.function]

    def function_called_by(self, node: Node) -> Graph | None:
        return self._editor.contents.header.function_called_by(node)

    def is_in_function(self, node: Node) -> bool:
        return not self._editor.is_in_main(node.graph)

    def is_recursive(self, function: Graph) -> bool:
        """Whether it calls itself, directly or through others."""
        reached: list[Graph] = [function]
        for caller in reached:  # The list grows as we go.
            for graph in self.snapshot(caller.id).values():
                for callee in filter(None, map(self.function_called_by, graph.nodes)):
                    if callee.id == function.id:
                        return True
                    if all(callee.id != other.id for other in reached):
                        reached.append(callee)
        return False

    def snapshot(self, graph: GraphId) -> dict[GraphId, Graph]:
        """A body or a function, with the graphs nested in it, as it now stands."""
        return self._editor.snapshot(graph)

    @property
    def ir_version(self) -> int:
        return self._editor.contents.header.ir_version
