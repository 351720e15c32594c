"""Models with repeated blocks, and a way to take all hints out of one."""

import random
from dataclasses import replace

from onnx import TensorProto, helper

from graphwright.core.io.load import load
from graphwright.core.order import running_order


def anonymous(model, seed=0):
    """In another running order, and with no scope in any node's name."""
    graphs = {}
    for graph in model.graphs.values():
        nodes = [replace(node, name="node", extras=b"") for node in graph.nodes]
        random.Random(seed).shuffle(nodes)
        graphs[graph.id] = graph.with_nodes(running_order(nodes, model.graphs))
    return model.changed(graphs=graphs)


class Net:
    """Builds a graph: `net.Relu(x)` adds a node. What no node makes is an input, but for "w"."""

    def __init__(self):
        self.nodes, self.scope = [], ""

    def __getattr__(self, op):
        def add(*inputs):
            name = f"{self.scope}/{op}_{len(self.nodes)}"
            self.nodes.append(helper.make_node(op, inputs, [name], name=name))
            return name

        return add

    def model(self, *outputs):
        made = {node.output[0] for node in self.nodes} | {"w"}
        fed = dict.fromkeys(name for node in self.nodes for name in node.input if name not in made)
        inputs, outputs = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, [4, 4]) for name in names]
            for names in (fed, outputs)
        )
        weight = helper.make_tensor("w", TensorProto.FLOAT, [4, 4], [0.1] * 16)
        graph = helper.make_graph(self.nodes, "g", inputs, outputs, [weight])
        return load(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]))

    def attention(self, x, mask, memory=None):
        normal = self.LayerNormalization(x, "w")
        query = self.MatMul(normal, "w")
        key, value = self.MatMul(memory or normal, "w"), self.MatMul(memory or normal, "w")
        scores = self.Add(self.MatMul(query, self.Transpose(key)), mask)
        return self.Add(x, self.MatMul(self.Softmax(scores), value))

    def feed_forward(self, x, activation="Relu"):
        hidden = getattr(self, activation)(self.MatMul(self.LayerNormalization(x, "w"), "w"))
        return self.Add(x, self.MatMul(hidden, "w"))


def decoder(layers, odd=None):
    """Each layer has 18 nodes, an input and an output. Layer `odd` has another activation."""
    net, mask, caches = Net(), "mask", []
    for op in ("Abs", "Neg", "Exp", "Floor", "Sign", "Ceil", "Sqrt", "Log", "Sin", "Cos"):
        mask = getattr(net, op)(mask)
    x = net.MatMul("x", "w")
    for layer in range(layers):
        net.scope = f"/model/layers.{layer}"
        x = net.attention(x, net.Mul(mask, f"past.{layer}"))
        caches.append(net.Identity(x))
        x = net.feed_forward(x, "Tanh" if layer == odd else "Relu")
        x = net.Mul(x, "w")
    net.scope = "/head"
    return net.model(net.Tanh(net.MatMul(net.LayerNormalization(x, "w"), "w")), *caches)
