"""`graphwright.extract`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from graphwright.analysis.describe import describe_port
from graphwright.core.errors import InputError
from graphwright.core.io.load import Source, load
from graphwright.core.io.save import ExternalData
from graphwright.core.model import Model, Port
from graphwright.core.shapes.dims import Dim
from graphwright.core.shapes.infer import infer_shapes
from graphwright.passes.driver import write_verified
from graphwright.passes.extract.cutting import cut_out
from graphwright.runtime.compare.parts import compare_part
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.concrete import concrete_shapes
from graphwright.runtime.inputs.sizes import Dims, Shapes, choose_sizes, given_sizes
from graphwright.runtime.inputs.supplied import Inputs


@dataclass(frozen=True)
class ExtractResult:
    model: Model
    verification: Verification
    """Of the part against the same tensors in the whole."""

    def to_json(self) -> dict[str, object]:
        def ports(listed: Sequence[Port]) -> list[dict[str, str]]:
            return [{"name": port.name, "type": describe_port(port)} for port in listed]

        return {
            "nodes": self.model.node_count,
            "inputs": ports(self.model.required_inputs),
            "outputs": ports(self.model.graph.outputs),
            "verified": self.verification.equal,
            "verification": self.verification.to_json(),
        }


def extract(
    model: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    starts: str | Sequence[str] = (),
    ends: str | Sequence[str] = (),
    dims: Dims = None,
    shapes: Shapes = None,
    inputs: Inputs = (),
    verify: bool = True,
    require_verified: bool = False,
    external_data: ExternalData = "auto",
) -> ExtractResult:
    """Cut out what computes the tensors `ends` from the tensors `starts`, as a model of its own.

    `ends` default to the model's outputs. Inputs of the model that the part still needs stay
    inputs. Dynamic axes stay dynamic: `dims`, `shapes` and `inputs` serve the verification.
    """
    whole = load(model)
    whole.require_onnx("extract a model from")
    given_sizes(whole, dims, shapes, inputs)  # Refuses a misspelt name even without verifying.
    starts = _distinct(starts)
    ends = _distinct(ends) or [p.name for p in whole.graph.outputs if p.name not in starts]
    part = cut_out(whole, starts, ends, _declarer(whole, dims, shapes, inputs))
    verification = write_verified(
        whole,
        part,
        output,
        verify=verify,
        require_verified=require_verified,
        external_data=external_data,
        dims=dims,
        shapes=shapes,
        inputs=inputs,
        compare=compare_part,
    )
    return ExtractResult(part, verification)


def _distinct(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _declarer(model: Model, dims: Dims, shapes: Shapes, inputs: Inputs) -> Callable[[str], Port]:
    """An interface needs types and ranks. Where inference has none, a run may tell them."""
    facts = infer_shapes(model)
    measured = cache(
        lambda: concrete_shapes(model, choose_sizes(model, dims, shapes, inputs), inputs)
    )

    def declare(name: str) -> Port:
        fact = facts[name]
        if fact.dtype and fact.shape is not None:
            return Port.of(name, fact.dtype, tuple(map(_declared_size, fact.shape)))
        if (port := model.graph.value_info.get(name)) and not port.dtype:
            return port  # A sequence, map or optional.
        tensor = measured()[name]
        if not tensor.dtype or tensor.shape is None:
            why = tensor.why or "it is not a tensor"
            raise InputError(f"cannot cut at {name!r}, whose type or rank is not known: {why}")
        return Port.of(name, tensor.dtype, (None,) * len(tensor.shape))

    return declare


def _declared_size(dim: Dim) -> int | str | None:
    if isinstance(dim, int):
        return dim
    return dim.atom.text if dim.atom and dim.atom.kind == "input" else None
