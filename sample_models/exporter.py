"""Writes ONNX text in the manner of PyTorch's exporter: scoped names, and Constant nodes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from textwrap import fill

import numpy as np

Attribute = int | float | list[int]


class Exporter:
    """Collects nodes and weights. A tensor is known by its name."""

    def __init__(self) -> None:
        self._random = np.random.RandomState(0)  # NumPy keeps this generator's stream stable.
        self._scopes: list[str] = []
        self._uses: Counter[str] = Counter()
        self._nodes: list[str] = []
        self._weights: list[str] = []

    @contextmanager
    def scope(self, name: str) -> Iterator[None]:
        self._scopes.append(name)
        yield
        self._scopes.pop()

    def node(self, op: str, *inputs: str, output: str = "", **attributes: Attribute | str) -> str:
        name = "/".join(["", *self._scopes, op])
        self._uses[name] += 1
        if self._uses[name] > 1:
            name += f"_{self._uses[name] - 1}"
        output = output or f"{name}_output_0"
        settings = ", ".join(f"{key} = {value}" for key, value in attributes.items())
        operator = f"{op}<{settings}>" if settings else op
        arguments = ", ".join(f'"{tensor}"' for tensor in inputs)
        self._nodes.append(f'  ["{name}"] "{output}" = {operator}({arguments})')
        return output

    def constant(self, value: Attribute) -> str:
        if isinstance(value, list):
            literal = f"int64[{len(value)}] {{{', '.join(map(str, value))}}}"
        else:
            literal = f"{'int64' if isinstance(value, int) else 'float'} {{{value}}}"
        return self.node("Constant", value=literal)

    def weight(self, name: str, shape: Sequence[int], *, spread: float, centre: float = 0) -> str:
        """Untrained values, drawn evenly from `centre` ± `spread`."""
        name = ".".join([*self._scopes, name])
        values = centre + self._random.uniform(-spread, spread, shape).ravel()
        numbers = ", ".join(f"{value:.3f}" for value in values)
        declaration = f'float{list(shape)} "{name}" = {{{numbers}}}'
        self._weights.append(fill(declaration, 100, initial_indent="  ", subsequent_indent="    "))
        return name

    def text(self, description: str, signature: str, opset: int) -> str:
        lines = [f"# {description}", f'<ir_version: 8, opset_import: ["" : {opset}]>', signature]
        return "\n".join([*lines, "<", ",\n".join(self._weights), ">", "{", *self._nodes, "}\n"])
