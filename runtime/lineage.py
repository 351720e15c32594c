"""Which of a model's nodes each node of ONNX Runtime's optimized graph stands for.

The runtime keeps no such record. But a node that it makes takes over the name of one that it
replaces, or its output's, and the nodes that vanish between two such marks were fused into it.
"""

import re
from dataclasses import replace

from graphwright.core.model import MAIN, Model, Node, NodeId

_ID = re.compile(r"node#(\d+)#")
_BLOCKED_LAYOUT = re.compile(r"(.*?)(?:_bn|_mul)?_nchwc(?:_token_\d+)?")
"""On the CPU, a convolution in the runtime's own layout is named after its result."""
_CONVERSIONS = frozenset(
    {"Cast", "MemcpyFromHost", "MemcpyToHost", "ReorderOutput", "Reshape", "Transpose"}
)


def named_by_id(model: Model) -> Model:
    """The model that the runtime must be given, for its nodes to be traced."""
    return model.changed(
        graphs={
            graph.id: graph.with_nodes(tuple(replace(n, name=f"node#{n.id}#") for n in graph.nodes))
            for graph in model.graphs.values()
        }
    )


def id_in(name: str) -> NodeId | None:
    """The node after which the runtime has named one of its own."""
    match = _ID.search(name)
    return int(match[1]) if match else None


def trace_nodes(model: Model, optimized: Model) -> dict[NodeId, Node]:
    """For each node of the main graph, the node of `optimized` that does its work.

    One that the runtime has folded into a constant, or dropped as needless, is absent.
    """
    tracer = _Tracer(model, optimized)
    tracer.follow_names()
    tracer.follow_outputs()
    tracer.add_epilogues()
    tracer.add_fused_producers()
    return tracer.kernel_of


class _Tracer:
    def __init__(self, model: Model, optimized: Model) -> None:
        self.kernel_of: dict[NodeId, Node] = {}
        self._model, self._kernels = model, optimized.graph.nodes
        self._nodes = [node for node in model.graph.nodes if node.op != "Constant"]
        self._producer = {name: node for node in self._nodes for name in node.outputs if name}
        self._maker = {name: kernel for kernel in self._kernels for name in kernel.outputs if name}
        self._folded = {"", *model.constants, *optimized.constants}
        for node in self._nodes:
            if self._folded.issuperset(node.inputs) and node.output not in self._maker:
                self._folded.update(node.outputs)

    def follow_names(self) -> None:
        for kernel in self._kernels:
            node_id, blocked = id_in(kernel.name), _BLOCKED_LAYOUT.fullmatch(kernel.name)
            node = None if node_id is None else self._model.nodes.get(node_id)
            if node and node.graph == MAIN:
                self.kernel_of.setdefault(node.id, kernel)
            elif blocked:
                self._claim_up_to_own_operator(self._producer.get(blocked[1]), kernel)

    def _claim_up_to_own_operator(self, node: Node | None, kernel: Node) -> None:
        while node and node.id not in self.kernel_of:
            self.kernel_of[node.id] = kernel
            is_found = node.op_type == kernel.op_type or kernel.name.endswith("_bn_nchwc")
            node = None if is_found else self._producer.get(node.input(0))

    def follow_outputs(self) -> None:
        """A result that keeps its name may come through a conversion that the runtime has added."""
        for node in self._nodes:
            kernel = next((self._maker[name] for name in node.outputs if name in self._maker), None)
            while kernel and kernel.op != node.op and self._is_added_conversion(kernel):
                kernel = self._maker[kernel.inputs[0]]
            if kernel:
                self.kernel_of.setdefault(node.id, kernel)

    def _is_added_conversion(self, kernel: Node) -> bool:
        source = kernel.input(0)
        is_renamed = source in self._maker and source not in self._producer
        return kernel.op_type in _CONVERSIONS and is_renamed

    def add_epilogues(self) -> None:
        """A convolution whose result is renamed may include the sum and activation after it."""
        position = {kernel.id: place for place, kernel in enumerate(self._kernels)}
        for node in self._nodes:
            kernels = [self.kernel_of.get(source.id) for source in self._lost_sources(node)]
            open_ended = [k for k in kernels if k and "Conv" in k.op_type]
            if open_ended and node.id not in self.kernel_of:
                self.kernel_of[node.id] = max(open_ended, key=lambda kernel: position[kernel.id])

    def add_fused_producers(self) -> None:
        """A kernel of a new kind has replaced what led up to it."""
        operators = {(kernel.id, self._model.nodes[n].op) for n, kernel in self.kernel_of.items()}
        for node in reversed(self._nodes):
            kernel = self.kernel_of.get(node.id)
            if kernel and (kernel.id, kernel.op) not in operators:
                for source in self._lost_sources(node):
                    self.kernel_of.setdefault(source.id, kernel)

    def _lost_sources(self, node: Node) -> list[Node]:
        """The producers of those of its inputs that the optimized graph no longer has."""
        lost = (n for n in node.inputs if n not in self._maker and n not in self._folded)
        return [self._producer[name] for name in lost if name in self._producer]
