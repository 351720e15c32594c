"""ONNX's own test cases for single operators, and for the functions that define them."""

import warnings
from collections import Counter
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

from graphwright.core.io.encode import encode
from graphwright.core.io.load import load
from graphwright.core.operators import RANDOM
from graphwright.passes.rewrite.run import rewrite
from graphwright.passes.rules.catalogue import BUILT_IN, FUNCTIONS
from graphwright.runtime.kernels import newest_runtime_opset
from graphwright.tests.passes.fuzz import runs
from graphwright.tests.passes.fuzz.original import require_none
from graphwright.tests.passes.fuzz.trial import require_sound_run
from graphwright.tests.passes.fuzz.truth import Witness

_RULES = [rule for rule in BUILT_IN if rule.is_default or rule.set == FUNCTIONS]
_NEWEST_IR_VERSION = 11


@dataclass
class CaseTally:
    passed: Counter = field(default_factory=Counter)
    """By form: the cases that the runtime passes both before and after."""
    changed: Counter = field(default_factory=Counter)
    findings: list[str] = field(default_factory=list)


@cache
def all_cases():
    with warnings.catch_warnings(action="ignore"):
        return sorted(collect_testcases(), key=lambda case: case.name)


def try_cases(cases):
    tally = CaseTally()
    for case in cases:
        for form, proto, feed in forms(case):
            if failure(case, proto, feed):
                continue
            try:
                tally.changed[form] += _optimize(case, proto, feed)
                tally.passed[form] += 1
            except Exception as error:
                tally.findings.append(f"{case.name}, {form}: {type(error).__name__}: {error}")
    return tally


def forms(case):
    """A case that is too new for the runtime is tried in its newest opset."""
    proto = onnx.ModelProto.FromString(case.model.SerializeToString())
    proto.ir_version = min(max(proto.ir_version, 4), _NEWEST_IR_VERSION)
    for opset in proto.opset_import:
        opset.version = min(opset.version, newest_runtime_opset())
    names = [port.name for port in proto.graph.input]
    feed = dict(zip(names, map(_plain, case.data_sets[0][0]), strict=False))
    yield "as they are", proto, feed
    for port in list(proto.graph.input):
        if port.type.HasField("tensor_type") and port.name in feed:
            proto.graph.initializer.append(numpy_helper.from_array(feed.pop(port.name), port.name))
            proto.graph.input.remove(port)
    yield "with constant inputs", proto, feed


def _plain(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return value if value is None or isinstance(value, list) else np.asarray(value)


def _optimize(case, proto, feed):
    """Whether any rule fired."""
    model = load(proto)
    witness = Witness(proto, model)
    require_none(witness.falsehood(witness.tensors(feed)), "false shape")
    done = rewrite(model, _RULES)
    require_sound_run(done)
    result = encode(done.model)
    for full in (False, True):
        if not runs.checker_error(proto, full=full):
            require_none(runs.checker_error(result, full=full), "invalid")
    require_none(failure(case, result, feed), "wrong")
    require_none(dict(rewrite(load(result), _RULES).history.counts), "not idempotent")
    return bool(done.history.steps)


def failure(case, proto, feed):
    """Why the model does not give the expected outputs, within the case's own tolerance."""
    if any(node.op_type in RANDOM for node in proto.graph.node):
        return "it is random"
    try:
        results = runs.session_for(proto).run(None, feed)
        _require_close(case, list(map(_plain, case.data_sets[0][1])), results)
    except Exception as error:  # The runtime's errors have no common base.
        return " ".join(str(error).split()) or "the outputs differ"
    return None


def _require_close(case, want, got):
    if isinstance(want, list):
        for pair in zip(want, got, strict=True):
            _require_close(case, *pair)
    elif want is None or want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want)
    else:
        np.testing.assert_allclose(got, want, case.rtol, case.atol, strict=True)
