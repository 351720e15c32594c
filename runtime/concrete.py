"""Every tensor's concrete shape and bytes: proved where possible, else measured in a run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from onnx import TensorProto

from graphwright.core import dtypes
from graphwright.core.model import Model
from graphwright.core.shapes.proved import proved_shapes
from graphwright.runtime.inputs.seeds import seeded
from graphwright.runtime.inputs.sizes import Sizes
from graphwright.runtime.inputs.supplied import Inputs, Trial, read_inputs
from graphwright.runtime.inputs.trials import arrays_in, find_runs
from graphwright.runtime.probe import shape_only, whole_value, with_probes
from graphwright.runtime.session import RunError, Session
from graphwright.runtime.varying import most_elements, varying_shapes


@dataclass(frozen=True, slots=True)
class ConcreteTensor:
    dtype: int
    shape: tuple[int, ...] | None
    """None when it is not known, and for a sequence."""
    bytes: int | None
    origin: Literal["inferred", "measured", "bounded", "unknown"]
    """An inferred size is proved: none is taken from what the file declares."""
    why: str = ""
    """Why it is unknown."""
    varies: bool = False
    """Whether other inputs of the same shape may give it another size."""
    most_bytes: int | None = None
    """If it varies, what no input can exceed, where that is known."""

    @property
    def at_worst(self) -> "ConcreteTensor":
        """With a size that holds for all inputs of these shapes, or with none."""
        if not self.varies:
            return self
        if self.most_bytes is not None:
            return replace(self, shape=None, bytes=self.most_bytes, origin="bounded")
        why = self.why or "it depends on the data"
        return replace(self, shape=None, bytes=None, origin="unknown", why=why)


def concrete_shapes(
    model: Model, sizes: Sizes, inputs: Inputs = (), *, run: bool = True
) -> dict[str, ConcreteTensor]:
    """The model runs only if inference leaves a tensor of the main graph open, and `run` allows."""
    if model.is_plain:
        written = {node.output: node.attributes["bytes"] for node in model.graph.nodes}
        counts = {port.name: 0 for port in model.graph.inputs} | written
        return {name: _known(TensorProto.UINT8, [n], "inferred") for name, n in counts.items()}
    in_main = set(model.graph.defined_names())
    tensors, facts = {}, proved_shapes(model, sizes.shapes)
    for name, fact in facts.items():
        if fact.static_shape is not None and fact.dtype in dtypes.KNOWN:
            tensors[name] = _known(fact.dtype, fact.static_shape, "inferred")
        else:
            why = "only a run can tell" if name in in_main else "it lies in a body or a function"
            tensors[name] = ConcreteTensor(fact.dtype, None, None, "unknown", why)
    wanted = [name for name, t in tensors.items() if t.bytes is None and name in in_main]
    if wanted and run:
        types = {name: tensors[name].dtype for name in wanted}
        try:
            (measured,) = measure_tensors(model, sizes, read_inputs(model, inputs)[:1], types)
            tensors.update(measured)
        except RunError as error:
            why = f"the model did not run: {error}"
            tensors.update({name: replace(tensors[name], why=why) for name in wanted})
    if any(tensor.origin != "inferred" for tensor in tensors.values()):
        most = most_elements(model, facts)
        for name in varying_shapes(model, facts) & tensors.keys():
            dtype = tensors[name].dtype
            is_bounded = name in most and dtype in dtypes.KNOWN and dtype != dtypes.STRING
            limit = dtypes.byte_count(dtype, most[name]) if is_bounded else None
            tensors[name] = replace(tensors[name], varies=True, most_bytes=limit)
    return tensors


def _known(
    dtype: int, shape: Sequence[int], origin: Literal["inferred", "measured"]
) -> ConcreteTensor:
    return ConcreteTensor(dtype, tuple(shape), dtypes.byte_count(dtype, math.prod(shape)), origin)


def measure_tensors(
    model: Model, sizes: Sizes, supplied: Sequence[Trial], wanted: Mapping[str, int], count: int = 1
) -> list[dict[str, ConcreteTensor]]:
    """The `wanted` tensors on each of the `supplied` inputs, or on up to `count` generated ones.

    `wanted` gives their types. Where one is known, only the shape is fetched, to spare memory.
    """
    probes = {name: shape_only if dtype else whole_value for name, dtype in wanted.items()}
    probed = with_probes(model, probes, keep_outputs=True)
    with Session(seeded(probed.model)) as session:
        runs = find_runs(session, model, sizes, supplied, count).accepted

    def measured(name: str, value: Any) -> ConcreteTensor:
        dtype = wanted[name]
        return _known(dtype, value.tolist(), "measured") if dtype else _of_value(value)

    return [{n: measured(n, v) for n, v in probed.read(run.outputs).items()} for run in runs]


def _of_value(value: Any) -> ConcreteTensor:
    if isinstance(value, np.ndarray):
        return _known(dtypes.onnx_type(value.dtype), value.shape, "measured")
    return ConcreteTensor(dtypes.UNKNOWN, None, sum(a.nbytes for a in arrays_in(value)), "measured")
