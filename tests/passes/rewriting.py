"""What the optimizer's tests share: run it, and hold its result against the original."""

import onnx

from graphwright import optimize
from graphwright.core.io.encode import encode
from graphwright.core.model import Port
from graphwright.core.shapes.infer import infer_shapes
from graphwright.passes.rewrite.rule import MALFORMED
from graphwright.runtime.compare.models import compare_models
from graphwright.tests.models import model_from


def assert_valid(model):
    """Tests leave their outputs untyped, which the checker would object to."""
    facts = infer_shapes(model)
    outputs = tuple(
        port
        if port.dtype or not facts[port.name].dtype
        else Port.of(port.name, facts[port.name].dtype, [None] * (facts[port.name].rank or 0))
        for port in model.graph.outputs
    )
    typed = model.with_graph(model.graph.with_nodes(model.graph.nodes, outputs=outputs))
    ranks_known = all(facts[p.name].shape is not None or p.dtype for p in model.graph.outputs)
    onnx.checker.check_model(encode(typed), full_check=ranks_known)


def assert_equivalent(original, candidate, **options):
    verification = compare_models(original, candidate, in_process=True, **options)
    assert verification.equal, verification.summary


def checked(model, **options):
    """Optimize, and require a valid and equivalent result with no fault in any rule."""
    model = model_from(model) if isinstance(model, str) else model
    result = optimize(model, verify=False, **options)
    assert not [miss for miss in result.near_misses if MALFORMED in miss.reason]
    assert not result.warnings or options.get("target")
    assert_valid(result.model)
    sizes = {key: options[key] for key in ("dims", "shapes", "inputs") if key in options}
    assert_equivalent(model, result.model, **sizes)
    return result
