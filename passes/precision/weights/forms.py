"""Makes the layers of a model read packed weights in place of float ones.

Whatever is computed from the packed tensors alone is folded as the runtime loads the model. So a
product may unpack and transpose a table that it shares with a Gather: the file has one copy, and
the runtime still finds the lone DequantizeLinear that it fuses into MatMulNBits.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import TensorProto

from graphwright.core import dtypes
from graphwright.core.editor import Editor
from graphwright.core.model import Node
from graphwright.core.tensor import Tensor
from graphwright.passes.precision.stored import StoredWeight, WeightReader
from graphwright.passes.precision.weights.packing import PackedWeight
from graphwright.passes.precision.weights.rounding import MIDDLE

MATMUL_NBITS = "com.microsoft::MatMulNBits"
BLOCKED_OPSET = 21
_INTEGER_KERNEL = 4
"""The `accuracy_level` that the runtime gives to the products that it fuses itself."""


def store_packed(editor: Editor, weights: Iterable[PackedWeight]) -> None:
    """One step for each weight."""
    opset = editor.model().opset
    for weight in weights:
        form = _PackedForm(editor, weight, opset)
        layers = LayerEdits(editor)
        for number, reader in enumerate(weight.matrix.stored.all_readers):
            form.serve(layers, reader, number)
        layers.finish(weight.matrix.stored)
        why = f"{weight.matrix.name} is stored in {weight.bits} bits, in blocks of {weight.block}."
        editor.commit("round-weights", why)


class LayerEdits:
    """Changes to the readers of one weight. A node may read it twice, or read another weight."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._changed: dict[int, Node] = {}

    def node(self, reader: WeightReader) -> Node:
        return self._changed.get(reader.node.id) or self._editor.contents.nodes[reader.node.id]

    def put(self, node: Node) -> None:
        self._changed[node.id] = node

    def rewire(self, reader: WeightReader, name: str) -> None:
        node = self.node(reader)
        inputs = (*node.inputs[: reader.index], name, *node.inputs[reader.index + 1 :])
        self.put(replace(node, inputs=inputs))

    def finish(self, weight: StoredWeight) -> None:
        """The float values go, with their copies and transposes."""
        editor = self._editor
        for node in self._changed.values():
            editor.put(node)
        editor.remove(*(n for n in editor.contents.nodes.values() if n.output in weight.names))
        editor.drop(*(name for name in weight.names if name in editor.contents.initializers))


class _PackedForm:
    def __init__(self, editor: Editor, weight: PackedWeight, opset: int) -> None:
        self._editor, self._weight, self._matrix = editor, weight, weight.matrix
        self._is_blocked = opset >= BLOCKED_OPSET
        self._float = weight.matrix.stored.tensor.dtype
        self._layer = weight.matrix.stored.readers[0].node
        self._blocks = -(-weight.matrix.depth // weight.block)
        self._codes = self._store("codes", weight.codes)
        self._scales = self._store("scales", weight.scales)
        self._zero_points = self._store("zeros", weight.zero_points) if weight.zero_points else ""

    def serve(self, layers: LayerEdits, reader: WeightReader, number: int) -> None:
        self._layer = node = layers.node(reader)
        is_matrix = len(reader.axes) == 2
        if reader.is_lookup and is_matrix and self._looks_up_columns(reader):
            layers.put(self._lookup())
            return
        is_usual = is_matrix and reader.index == 1 and reader in self._matrix.products
        if is_usual and self._weight.may_use_nbits and self._is_bare_product(reader):
            layers.put(self._nbits())
        elif is_usual:
            # Only a Gemm that transposes nothing is fused.
            kept = {name: value for name, value in node.attributes.items() if name != "transB"}
            layers.put(replace(node, attributes=kept))
            layers.rewire(reader, self._dequantized(number))
        else:
            layers.rewire(reader, self._as_read(self._dequantized(number), reader.axes))

    def _looks_up_columns(self, reader: WeightReader) -> bool:
        return reader.axes[0] != self._matrix.axis and reader.node.attributes.get("axis", 0) in (
            0,
            -2,
        )

    def _is_bare_product(self, reader: WeightReader) -> bool:
        """Whether it neither scales nor transposes its first input, which is no weight."""
        attribute = reader.node.attributes.get
        is_unscaled = attribute("alpha", 1) == attribute("beta", 1) == 1
        is_fed = reader.node.inputs[0] not in self._editor.original.constants
        # A bias that is a matrix may be rounded too, and must then still be the third input.
        bias = self._editor.original.constants.get(reader.node.input(2))
        has_plain_bias = not reader.node.input(2) or (bias is not None and bias.rank < 2)
        return is_unscaled and is_fed and has_plain_bias and not attribute("transA")

    def _nbits(self) -> Node:
        layer, weight, opsets = self._layer, self._weight, self._editor.contents.header.opsets
        if "com.microsoft" not in opsets:
            self._editor.set_header(opsets={**opsets, "com.microsoft": 1})
        scales = self._cast_scales(self._scales, self._float)
        inputs = tuple(filter(None, (layer.inputs[0], self._codes, scales, self._zero_points)))
        attributes = {
            "K": self._matrix.depth,
            "N": self._matrix.width,
            "bits": weight.bits,
            "block_size": weight.block,
            "accuracy_level": _INTEGER_KERNEL,
        }
        if not layer.input(2):
            return replace(layer, op=MATMUL_NBITS, inputs=inputs, attributes=attributes)
        product = self._add(MATMUL_NBITS, *inputs, **attributes)
        return replace(layer, op="Add", inputs=(product, layer.inputs[2]), attributes={})

    def _lookup(self) -> Node:
        """Gather the packed rows, and dequantize only those."""
        layer, depth = self._layer, self._matrix.depth
        indices = self._add("Reshape", layer.inputs[1], self._ints(-1))

        def rows(name: str) -> str:
            return self._add("Gather", name, indices)

        def per_block(name: str) -> str:
            return self._add("Unsqueeze", name, self._ints(2))

        codes = self._add("Cast", self._unpacked(rows(self._codes), rank=3), to=self._float)
        codes = self._add("Reshape", codes, self._ints(-1, self._blocks, self._weight.block))
        if self._zero_points:
            zero_points = self._table(self._unpacked(rows(self._zero_points), rank=2), self._blocks)
            zero_points = per_block(self._add("Cast", zero_points, to=self._float))
        else:
            zero_points = self._editor.constant("zero_point", MIDDLE, self._float)
        scales = per_block(self._cast_scales(rows(self._scales), self._float))
        values = self._add("Mul", self._add("Sub", codes, zero_points), scales)
        values = self._table(values, depth, padded=self._blocks * self._weight.block)
        shape = self._add("Concat", self._add("Shape", layer.inputs[1]), self._ints(depth), axis=0)
        attributes = {"allowzero": 1} if self._is_blocked else {}
        return replace(layer, op="Reshape", inputs=(values, shape), attributes=attributes)

    def _dequantized(self, number: int) -> str:
        """The matrix in float, as [depth, width], for the reader of this number alone."""
        # Before blocks, DequantizeLinear made float32 only.
        made = self._float if self._is_blocked else dtypes.FLOAT
        parts = [self._codes, self._cast_scales(self._scales, made), self._zero_points]
        if not self._weight.is_plain:
            parts = self._transposed(parts[1], number)
        if self._is_blocked:
            attributes = {"axis": 0, "block_size": self._weight.block}
        else:
            attributes = {"axis": 1}
            parts[1:] = (self._add("Reshape", part, self._ints(-1)) for part in parts[1:] if part)
        values = self._add("DequantizeLinear", *filter(None, parts), **attributes)
        return values if made == self._float else self._add("Cast", values, to=self._float)

    def _transposed(self, scales: str, number: int) -> list[str]:
        """The inputs of DequantizeLinear, from tensors that are packed by column."""
        matrix, blocks = self._matrix, self._blocks

        def turned(name: str) -> str:
            if number:
                # This takes all rows. Its own bound keeps the runtime from merging it with
                # another reader's, after which it would fuse neither.
                name = self._add("Slice", name, self._ints(0), self._ints(matrix.width + number))
            return self._add("Transpose", name, perm=(1, 0))

        padded = blocks * self._weight.block
        codes = turned(self._table(self._unpacked(self._codes, rank=3), matrix.depth, padded))
        if not self._zero_points:
            middle = Tensor.of(np.array([MIDDLE], np.uint8))
            middles = self._add("ConstantOfShape", self._ints(matrix.width, blocks), value=middle)
            return [codes, turned(scales), turned(middles)]
        zero_points = turned(self._table(self._unpacked(self._zero_points, rank=2), blocks))
        codes, zero_points = (
            self._add("Cast", n, to=TensorProto.UINT4) for n in (codes, zero_points)
        )
        return [codes, turned(scales), zero_points]

    def _unpacked(self, name: str, rank: int) -> str:
        """A byte for each code. Two that shared one lie along a new last axis."""
        if self._weight.bits == 8:
            return name
        pairs = self._add("Unsqueeze", name, self._ints(rank))
        low = self._add("BitwiseAnd", pairs, self._byte(15))
        high = self._add("BitShift", pairs, self._byte(4), direction="RIGHT")
        return self._add("Concat", low, high, axis=rank)

    def _table(self, name: str, length: int, padded: int | None = None) -> str:
        """As rows of `length` values, without what filled their last block or byte."""
        padded = padded or length + length % 2
        rows = self._add("Reshape", name, self._ints(-1, padded))
        if padded == length:
            return rows
        return self._add("Slice", rows, self._ints(0), self._ints(length), self._ints(1))

    def _as_read(self, matrix: str, axes: Sequence[int]) -> str:
        """The stored tensor with its axes in this order."""
        own, shape = self._matrix.axes, self._matrix.stored.tensor.shape
        if len(own) > 2:
            matrix = self._add("Reshape", matrix, self._ints(*(shape[axis] for axis in own)))
        if own == tuple(axes):
            return matrix
        return self._add("Transpose", matrix, perm=tuple(map(own.index, axes)))

    def _cast_scales(self, name: str, dtype: int) -> str:
        return name if self._weight.scales.dtype == dtype else self._add("Cast", name, to=dtype)

    def _store(self, purpose: str, tensor: Tensor) -> str:
        name = self._editor.names.fresh(f"{self._matrix.name}_{purpose}")
        self._editor.store(name, tensor)
        return name

    def _ints(self, *values: int) -> str:
        return self._editor.constant("sizes", values)

    def _byte(self, value: int) -> str:
        return self._editor.constant("nibble", value, TensorProto.UINT8)

    def _add(self, op: str, *inputs: str, **attributes: Any) -> str:
        """A node beside the layer, in its graph."""
        editor, layer = self._editor, self._layer
        output = editor.names.fresh(f"{self._matrix.name}_{op.rpartition(':')[2]}")
        node = Node(editor.new_id(), op, inputs, (output,), attributes, graph=layer.graph)
        editor.put(node, made_from=layer.id)
        return output
