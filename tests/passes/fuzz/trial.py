"""Optimizes one generated graph, and looks for anything wrong with the result."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from random import Random

import numpy as np

from graphwright import optimize
from graphwright.core.errors import CheckError, InputError
from graphwright.core.io.encode import encode
from graphwright.core.io.load import load
from graphwright.core.targets import load_target
from graphwright.passes.rewrite.rule import MALFORMED
from graphwright.passes.rewrite.run import RewriteSettings, rewrite
from graphwright.passes.rules.catalogue import BUILT_IN, FOR_A_DEVICE, PREPARING
from graphwright.runtime.kernels import newest_runtime_opset
from graphwright.tests.passes.fuzz import runs
from graphwright.tests.passes.fuzz.graphs import declare_outputs, generate
from graphwright.tests.passes.fuzz.original import Finding, InvalidError, Original, require_none

_DEFAULT = [rule for rule in BUILT_IN if rule.is_default or rule.name in FOR_A_DEVICE]
_NOT_APPROXIMATE = [rule for rule in BUILT_IN if rule.accuracy != "approximate"]
_ROUNDING = {rule.name for rule in (*BUILT_IN, *PREPARING) if rule.accuracy == "rounding"}
# The runtime has other kernels for constant weights and in other opsets, which sum in other orders.
_ROUNDING |= {"fold-constants", "raise-opset"}
_RULE_FAULTS = (MALFORMED, "it would turn")
_TARGETS = [load_target(name) for name in ("nnapi", "coreml-neuralnetwork", "webgpu")]


@dataclass
class Outcome:
    left_out: str = ""
    """Why the original is invalid, if it is. Then nothing was tested."""
    rules: set[str] = field(default_factory=set)
    runs: Counter = field(default_factory=Counter)
    verdict: str = ""
    """What our own verification said, if it was asked."""


def try_graph(number, *, verify=False, running_original=nullcontext, show=lambda *_: None):
    """With `verify`, a right result must also pass our own verification, if the original takes
    ordinary inputs.

    `show` is given the graph, and then the run of the optimizer. The original alone is run
    inside the context `running_original`.
    """
    try:
        graphs = generate(number)
        if graphs is None:
            raise InvalidError("its outputs have no type")
        show(graphs[1])
        random = Random(f"options {number}")
        with running_original():
            original = Original(*graphs, np.random.default_rng(number))
            false_shape = original.false_shape()
            rules, settings = _options(original, random)
            original.add_delicate_runs()
    except InvalidError as error:
        return Outcome(left_out=error.args[0])
    try:
        outcome = _optimize(original, rules, settings, random, show)
    except Finding:
        if original.has_defined_run():
            raise
        return Outcome(left_out="the standard defines none of its runs")
    require_none(false_shape, "false shape")  # A wrong answer that follows from it says more.
    if verify and outcome.rules and original.takes_ordinary_inputs:
        if settings.opset and "raise-opset" not in outcome.rules:
            settings = replace(settings, opset=original.model.opset)
        outcome.verdict = _verdict(original.model, rules, settings)
    return outcome


def require_sound(model, opset=None):
    """The same trial for a model that a test wrote, which must run and must reach the opset."""
    proto = encode(model)
    assert declare_outputs(proto)
    original = Original(proto, proto, np.random.default_rng(0))
    require_none(original.false_shape(), "false shape")
    original.add_delicate_runs()
    outcome = _optimize(original, _DEFAULT, RewriteSettings(opset=opset or model.opset), Random(0))
    assert opset is None or "raise-opset" in outcome.rules
    return outcome


def _optimize(original, rules, settings, random, show=lambda *_: None):
    proto, model = original.proto, original.model
    try:
        done = rewrite(model, rules, settings)
    except InputError as refusal:
        if "cannot raise the opset" not in str(refusal):
            raise
        settings = replace(settings, opset=model.opset)
        done = rewrite(model, rules, settings)
    show(encode(done.model), settings, done.history)
    require_sound_run(done)
    if done.history.steps:
        result, is_strict = encode(done.model), not runs.checker_error(proto, full=True)
        require_none(runs.checker_error(result, full=is_strict), "invalid")
        halfway = done.history.model_at(random.randint(1, len(done.history)))
        require_none(runs.checker_error(encode(halfway), full=is_strict), "invalid step")
        _require_same_answers(original, result, done.history, settings)
        require_none(dict(rewrite(load(result), rules, settings).history.counts), "not idempotent")
    return Outcome(rules=set(done.history.counts), runs=original.counts)


def _require_same_answers(original, result, history, settings):
    has_flag = settings.opset is not None or settings.target is not None
    terms = {
        "rounds": bool(_ROUNDING.intersection(history.counts)),
        "may_refuse_empty": has_flag and "fuse-attention" in history.counts,
    }
    if problem := original.mismatch(result, **terms):
        for number, step in enumerate(history.steps, 1):
            if first := original.mismatch(encode(history.model_at(number)), **terms):
                raise Finding(f"{step.rule}: {first}")
        raise Finding(f"only once: {problem}")


def _verdict(model, rules, settings):
    try:
        result = optimize(
            model,
            only=[rule.name for rule in rules],
            opset=settings.opset,
            target=settings.target,
            keep=settings.keep,
            shapes=settings.shapes,
        )
    except CheckError as error:
        raise Finding(f"refused by verification: {error}") from error
    return result.verification.status


def require_sound_run(done):
    for miss in done.near_misses:
        if any(sign in miss.reason for sign in _RULE_FAULTS):
            raise Finding(f"rule fault: {miss.rule}: {miss.reason}")
    require_none([loop.describe() for loop in done.loops], "loop")


def _options(original, random):
    """Leaving rules out lets the others meet what would otherwise be gone."""
    model = original.model
    some = [rule for rule in _DEFAULT if random.random() < 0.8]
    rules = random.choice([_DEFAULT, _DEFAULT, _DEFAULT, _NOT_APPROXIMATE, some])
    opset = random.randint(model.opset, newest_runtime_opset()) if random.random() < 0.3 else None
    target = random.choice(_TARGETS) if random.random() < 0.1 else None
    made = [name for node in model.graph.nodes for name in node.outputs if name]
    keep = [random.choice(made)] if made and random.random() < 0.05 else []
    shapes = original.keep_one_run(random) if random.random() < 0.1 else {}
    if opset is None and target is None:
        rules = [rule for rule in rules if rule.name not in FOR_A_DEVICE]
    return rules, RewriteSettings(opset=opset, target=target, keep=keep, shapes=shapes)
