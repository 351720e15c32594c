"""Lowers the opset of ONNX's own test cases, which must still give their expected outputs."""

import re
from collections import Counter
from dataclasses import dataclass, field

from graphwright.core.errors import InputError
from graphwright.core.io.encode import encode
from graphwright.core.io.load import load
from graphwright.passes.rewrite.run import RewriteSettings, rewrite
from graphwright.passes.rewrite.validity import LOWEST_OPSET
from graphwright.tests.passes.fuzz import runs
from graphwright.tests.passes.fuzz.node_cases import failure, forms
from graphwright.tests.passes.fuzz.original import require_none


@dataclass
class LoweringTally:
    reached: Counter = field(default_factory=Counter)
    """How many models ended at each opset."""
    refusals: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)


def lower_cases(cases):
    """No rule runs, so that constant inputs reach the lowering and are not folded first."""
    tally = LoweringTally()
    for case in cases:
        for form, proto, feed in forms(case):
            model = load(proto)
            if model.opset <= LOWEST_OPSET or failure(case, proto, feed):
                continue
            try:
                lowered = _as_low_as_it_goes(model, tally.refusals)
                result = encode(lowered)
                if not runs.checker_error(proto, full=True):
                    require_none(runs.checker_error(result, full=True), "invalid")
                require_none(failure(case, result, feed), "wrong")
                tally.reached[lowered.opset] += 1
            except Exception as error:
                tally.findings.append(f"{case.name}, {form}: {type(error).__name__}: {error}")
    return tally


def _as_low_as_it_goes(model, refusals):
    """The opset that a refusal names has to work."""
    try:
        return rewrite(model, [], RewriteSettings(opset=LOWEST_OPSET)).model
    except InputError as error:
        refusals.append(str(error))
        lowest = int(re.search(r"the lowest opset that works is (\d+)", str(error))[1])
        return rewrite(model, [], RewriteSettings(opset=lowest)).model
