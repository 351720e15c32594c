"""Optimizes one generated graph, and looks for anything wrong with the result."""

from dataclasses import dataclass, field, replace
from random import Random

import numpy as np

from graphwright.core import dtypes
from graphwright.core.errors import InputError
from graphwright.core.io.encode import encode
from graphwright.core.io.load import load
from graphwright.core.operators import RANDOM
from graphwright.core.run.kernels import newest_runtime_opset
from graphwright.core.shapes.infer import infer_shapes
from graphwright.core.targets import load_target
from graphwright.passes.rewrite.rule import MALFORMED
from graphwright.passes.rewrite.run import Settings, rewrite
from graphwright.passes.rules.catalogue import BUILT_IN, FOR_A_DEVICE
from graphwright.tests.passes.fuzz import runs
from graphwright.tests.passes.fuzz.graphs import declare_outputs
from graphwright.tests.passes.fuzz.truth import Witness

_DEFAULT = [rule for rule in BUILT_IN if rule.is_default or rule.name in FOR_A_DEVICE]
_NOT_APPROXIMATE = [rule for rule in BUILT_IN if rule.accuracy != "approximate"]
_ROUNDING = {rule.name for rule in BUILT_IN if rule.accuracy == "rounding"}
# The runtime has other kernels for constant weights and in other opsets, which sum in other orders.
_ROUNDING |= {"fold-constants", "raise-opset"}
_RULE_FAULTS = (MALFORMED, "it would turn")
_TARGETS = [load_target(name) for name in ("nnapi", "coreml-neuralnetwork", "webgpu")]


class Finding(AssertionError):  # noqa: N818 (It is what the search is for.)
    """Something is wrong with the optimizer."""


@dataclass
class Outcome:
    ran: bool = False
    """Whether the original is valid and ran on some inputs. If not, nothing was tested."""
    rules: set[str] = field(default_factory=set)
    unstable_runs: int = 0
    """Runs whose results differ, but so do the original's when its inputs move by a few bits."""


def require_none(problem, kind):
    if problem:
        raise Finding(f"{kind}: {problem}")


def try_recipe(recipe, before_optimizing=lambda: None):
    proto = recipe.build()
    original = proto and _Original(proto, np.random.default_rng(recipe.seed))
    if not original or not original.runs:
        return Outcome()
    original.require_true_shapes()
    if not original.runs:
        return Outcome()
    before_optimizing()
    random = Random(recipe.seed + len(proto.graph.node))
    return _optimize(original, *_options(original, random), random)


def require_sound(model, opset=None):
    """The same trial for a model that a test wrote, which must run and must reach the opset."""
    proto = encode(model)
    assert declare_outputs(proto)
    original = _Original(proto, np.random.default_rng(0))
    assert original.runs, original.refusal
    original.require_true_shapes()
    assert original.runs, "every run breaks the standard"
    outcome = _optimize(original, _DEFAULT, Settings(opset=opset), Random(0))
    assert opset is None or "raise-opset" in outcome.rules
    return outcome


def _optimize(original, rules, settings, random):
    proto, model = original.proto, original.model
    try:
        done = rewrite(model, rules, settings)
    except InputError as refusal:
        if "cannot raise the opset" not in str(refusal):
            raise
        settings = replace(settings, opset=None)
        done = rewrite(model, rules, settings)
    outcome = Outcome(True, set(done.history.counts))
    require_sound_run(done)
    if done.history.steps:
        result, is_strict = encode(done.model), not runs.checker_error(proto, full=True)
        require_none(runs.checker_error(result, full=is_strict), "invalid")
        halfway = done.history.model_at(random.randint(1, len(done.history)))
        require_none(runs.checker_error(encode(halfway), full=is_strict), "invalid step")
        outcome.unstable_runs = original.compare(result, _precision(model, outcome.rules))
        require_none(dict(rewrite(load(result), rules, settings).history.counts), "not idempotent")
    return outcome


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
    return rules, Settings(opset=opset, target=target, keep=keep, shapes=shapes)


def _precision(model, rules):
    """The float type whose rounding the result may show, or None if it must be exact."""
    types = {fact.dtype for fact in infer_shapes(model).values()}
    if dtypes.FLOAT16 in types:  # The runtime computes in float32 where it has no such kernel.
        return "float16"
    if rules & _ROUNDING:
        return "float32" if dtypes.FLOAT in types else "float64"
    return None


class _Original:
    def __init__(self, proto, generator):
        self.proto, self._generator, self.runs = proto, generator, []
        self.refusal = runs.checker_error(proto, full=False)
        if self.refusal:
            return
        try:
            self._session = runs.session_for(proto)
        except Exception as error:  # The runtime's errors have no common base.
            self.refusal = error
            return
        self.model = load(proto)
        for feed in runs.feeds_for(proto, generator):
            self._add_run(feed)

    def _add_run(self, feed):
        try:
            self.runs.append((feed, self._session.run(None, feed)))
        except Exception as error:
            self.refusal = error

    def keep_one_run(self, random):
        """Forgets the others, and returns the shapes of its inputs."""
        self.runs = [random.choice(self.runs)]
        return {name: array.shape for name, array in self.runs[0][0].items()}

    def require_true_shapes(self):
        """Also forgets the runs that break the standard."""
        witness, lawful = Witness(self.proto, self.model), []
        for feed, results in self.runs:
            if witness.is_lawful(arrays := witness.tensors(feed)):
                require_none(witness.falsehood(arrays), "false shape")
                lawful.append((feed, results))
        self.runs = lawful

    def compare(self, result, precision):
        """Returns the number of unstable runs."""
        try:
            session = runs.session_for(result)
        except Exception as error:
            raise Finding(f"unloadable: {error}") from error
        if precision is None:
            self._add_run(runs.with_special_values(self.runs[0][0], self._generator))
        has_attention = b"Attention" in result.SerializeToString()
        is_random = any(node.op in RANDOM for node in self.model.nodes.values())
        unstable = 0
        for feed, want in self.runs:
            if has_attention and not all(array.size for array in feed.values()):
                continue  # The runtime's kernel refuses these, as the rule says.
            shapes = {name: array.shape for name, array in feed.items()}
            try:
                got = session.run(None, feed)
            except Exception as error:
                raise Finding(f"fails to run: {error} on {shapes}") from error
            if not is_random and (problem := runs.difference(want, got, least_precise=precision)):
                if not (precision and self._is_unstable(feed, want, precision)):
                    raise Finding(f"wrong: {problem} on {shapes}")
                unstable += 1
        return unstable

    def _is_unstable(self, feed, want, precision):
        nearby = (self._session.run(None, runs.nudged(feed, self._generator)) for _ in range(8))
        return any(runs.difference(want, got, least_precise=precision) for got in nearby)
