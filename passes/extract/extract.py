"""The `extract` pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from graphwright.analysis.describe import interface_json
from graphwright.analysis.sized import SizedModel
from graphwright.core.editor import Editor
from graphwright.core.errors import InputError, one_line
from graphwright.core.model import Model, Port
from graphwright.core.shapes.dims import declared_size
from graphwright.core.shapes.proved import ranked_shapes
from graphwright.passes.contract import Pass, Result, Verdict
from graphwright.passes.extract.cutting import cut_out
from graphwright.passes.options import option
from graphwright.runtime.compare.parts import compare_part
from graphwright.runtime.inputs.sizes import given_sizes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExtractResult(Result):
    """Its verification is of the part against the same tensors in the whole."""

    @property
    def verdict(self) -> Verdict:
        return replace(super().verdict, status="checked") if self.verified else super().verdict

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"nodes": self.model.node_count} | interface_json(self.model)


@dataclass(frozen=True, kw_only=True)
class Extract(Pass[ExtractResult]):
    """Cut the part between some tensors out, as a model of its own.

    Inputs of the model that the part still needs stay inputs. Dynamic axes stay dynamic: sizes
    serve only the verification.
    """

    starts: str | Sequence[str] = option(
        (), "Becomes an input. Repeatable.", flag="--from", metavar="TENSOR"
    )
    ends: str | Sequence[str] = option(
        (),
        "Becomes an output. Repeatable; by default the model's outputs.",
        flag="--to",
        metavar="TENSOR",
    )

    keeps_results = False

    def run(self, model: Model) -> ExtractResult:
        model.require_onnx("extract a model from")
        given_sizes(model, **self.sizes)  # Refuses a misspelt name even without verifying.
        starts, ends = list(dict.fromkeys(self.starts)), list(dict.fromkeys(self.ends))
        ends = ends or [port.name for port in model.graph.outputs if port.name not in starts]
        editor = Editor(model)
        why = f"Only the nodes that compute {one_line(', '.join(ends), 100)} stay."
        editor.become(
            cut_out(model, starts, ends, port_declarer(self.sized(model))), "cut-out", why
        )
        return ExtractResult(model=editor.model(), history=editor.history())

    def check(self, result: ExtractResult, written: Model) -> ExtractResult:
        return replace(result, verification=compare_part(result.original, written, **self.sizes))


def port_declarer(sized: SizedModel) -> Callable[[str], Port]:
    """An interface needs types and ranks. Where inference has none, a run may tell them."""
    facts = ranked_shapes(sized.model)

    def declare(name: str) -> Port:
        fact = facts[name]
        if fact.dtype and fact.shape is not None:
            return Port.of(name, fact.dtype, tuple(map(declared_size, fact.shape)))
        if (port := sized.model.graph.value_info.get(name)) and not port.dtype:
            return port  # A sequence, map or optional.
        tensor = sized.tensors[name]
        if not tensor.dtype or tensor.shape is None:
            why = tensor.why or "it is not a tensor"
            raise InputError(f"cannot cut at {name!r}, whose type or rank is not known: {why}")
        return Port.of(name, tensor.dtype, (None,) * len(tensor.shape))

    return declare
