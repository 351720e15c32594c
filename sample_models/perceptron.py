"""A small perceptron in which one layer cannot bear 8 bits."""

from textwrap import fill

import numpy as np

_WIDTH = 24
_LAYERS = 5
_OUTLIER = 40
_HEADER = f"""\
# Five layers, of which the middle one reads an outlier and cannot bear 8 bits.
<ir_version: 8, opset_import: ["" : 17]>
sensitive_layer (float[batch, {_WIDTH}] x) => (float[batch, {_WIDTH}] y)"""


def sensitive_layer() -> str:
    """The second layer makes one channel huge, and the third shrinks it again.

    In float that changes nothing. In 8 bits that channel takes most of the levels.
    """
    random = np.random.RandomState(0)  # NumPy keeps this generator's stream stable.
    matrices = random.uniform(-0.45, 0.45, (_LAYERS, _WIDTH, _WIDTH))
    matrices[1, :, 0] *= _OUTLIER
    matrices[2, 0, :] /= _OUTLIER
    weights, nodes, flowing = [], [], "x"
    for number, matrix in enumerate(matrices, start=1):
        values = ", ".join(f"{value:.3f}" for value in matrix.ravel())
        declaration = f"float[{_WIDTH}, {_WIDTH}] w{number} = {{{values}}}"
        weights.append(fill(declaration, 100, initial_indent="  ", subsequent_indent="    "))
        nodes.append(f"  [layer{number}] z{number} = MatMul({flowing}, w{number})")
        op, flowing = ("Relu", f"h{number}") if number < _LAYERS else ("Tanh", "y")
        nodes.append(f"  [{op.lower()}{number}] {flowing} = {op}(z{number})")
    return "\n".join([_HEADER, "<", ",\n".join(weights), ">", "{", *nodes, "}\n"])
