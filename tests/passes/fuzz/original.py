"""A graph with its runs, which every result of optimizing it has to repeat."""

import re
from collections import Counter
from contextlib import contextmanager, suppress
from functools import cached_property

import numpy as np

from graphwright.core import dtypes
from graphwright.core.io.load import load
from graphwright.core.operators import RANDOM
from graphwright.tests.passes.fuzz import runs
from graphwright.tests.passes.fuzz.feeds import Feeds
from graphwright.tests.passes.fuzz.noise import noise_of
from graphwright.tests.passes.fuzz.standard import undefined_by
from graphwright.tests.passes.fuzz.truth import RerunError, Witness, is_misjudged_by_onnx

_RUNTIME_CHATTER = re.compile(r".*while running |Name:.*Message: |/onnxruntime_src\S* ")
_BUFFER_MISMATCH = "Shape mismatch attempting to re-use buffer"


class Finding(AssertionError):  # noqa: N818 (It is what the search is for.)
    """Something is wrong with the optimizer."""


class InvalidError(Exception):
    """The original is no valid model, so there is nothing to compare with."""


def require_none(problem, kind):
    if problem:
        raise Finding(f"{kind}: {problem}")


class Original:
    def __init__(self, plain, proto, generator):
        """`proto` is what is optimized. `plain` computes the same, with no body or function."""
        self.proto, self._plain = proto, plain
        self.counts = Counter()
        """The runs that were compared, and those that were not, by the reason."""
        if error := runs.checker_error(proto, full=False):
            raise InvalidError("ONNX's checker refuses it", error)
        try:
            self._session = runs.session_for(proto)
        except Exception as error:  # The runtime's errors have no common base.
            raise InvalidError("the runtime cannot load it", error) from error
        self.model = load(proto)
        self._witness = Witness(proto, self.model)
        self._feeds = Feeds(proto, generator)
        self.runs = self._run([*self._feeds.of_many_sizes(), self._feeds.roomy()])
        if not self.runs:
            raise InvalidError("it runs on none of the inputs")
        self.takes_ordinary_inputs = any(feed.kind == "ordinary" for feed, _ in self.runs)

    def _run(self, feeds):
        completed = []
        for feed in feeds:
            with suppress(Exception):  # Not every size suits every graph.
                completed.append((feed, self._session.run(None, feed.arrays)))
        return completed

    def false_shape(self):
        """The first thing that was inferred and is not so in some run, or None."""
        for feed, _ in self.runs:
            # A 1 under the name of another size may end in an error, so nothing is claimed of it.
            if feed.stretches_a_name:
                continue
            with self._unless_the_original_fails():
                problem = self._witness.falsehood(self._witness.tensors(feed.arrays))
                if problem and not self._is_undefined(feed):
                    return f"{problem} on {feed.kind} {feed.shapes}"
        return None

    @contextmanager
    def _unless_the_original_fails(self):
        """Only the original has a witness, so a result that fails is never excused by this."""
        try:
            yield
        except RerunError:
            self.counts["left out, as the original fails when it is run again"] += 1

    def has_defined_run(self):
        return not all(self._is_undefined(feed) for feed, _ in self.runs)

    def keep_one_run(self, random):
        """Forgets the others, and returns the shapes of its inputs."""
        # `--shape` refuses to give one name two sizes.
        if fit := [run for run in self.runs if not run[0].has_unequal_names]:
            feed, results = random.choice(fit)
            if not self._is_undefined(feed):
                self.runs = [(feed, results)]
                return feed.shapes
        return {}

    def add_delicate_runs(self):
        ordinary = [feed for feed, _ in self.runs if feed.kind == "ordinary"]
        like = ordinary[-1] if ordinary else self.runs[0][0]
        self.runs += self._run(self._feeds.of_delicate_values(like))

    def mismatch(self, result, *, rounds, may_refuse_empty):
        """The first way in which `result` fails to repeat a run, or None."""
        try:
            session = runs.session_for(result)
        except Exception as error:
            return f"unloadable: {error}"
        for feed, want in self.runs:
            self.counts["compared"] += 1
            with self._unless_the_original_fails():
                try:
                    got = self._results(session, result, feed)
                except Exception as error:
                    problem = self._refusal(error, feed, may_refuse_empty=may_refuse_empty)
                else:
                    problem = self._difference(feed, want, got, rounds=rounds)
                if problem and not self._is_undefined(feed, rounds=rounds):
                    return f"{problem} on {feed.kind} {feed.shapes}"
        return None

    def _results(self, session, result, feed):
        """Where ONNX misjudges a shape in the original, that runs only by the luck of its plan."""
        try:
            return session.run(None, feed.arrays)
        except Exception as error:
            if _BUFFER_MISMATCH not in str(error):
                raise
            if not is_misjudged_by_onnx(self._plain, self._tensors(feed)):
                raise
        self.counts["repeated without shared buffers, as ONNX misjudges the original's shapes"] += 1
        return runs.session_for(result, reuse_memory=False).run(None, feed.arrays)

    def _refusal(self, error, feed, *, may_refuse_empty):
        if feed.stretches_a_name:
            self.counts["refused, where a 1 meets another size under one name"] += 1
            return None
        if may_refuse_empty and self._has_empty_tensor(feed):
            self.counts["refused by Attention as empty, under --opset or --target"] += 1
            return None
        return f"fails to run: {_RUNTIME_CHATTER.sub('', str(error))}"

    def _difference(self, feed, want, got, *, rounds):
        if any(node.op in RANDOM for node in self.model.nodes.values()):
            return None
        precision = self._precision(rounds=rounds)
        problem = runs.difference(want, got, least_precise=precision)
        if problem and precision:
            noise = noise_of(self._plain, self._tensors(feed), np.random.default_rng(0))
            problems = (
                runs.difference(a, b, least_precise=precision, noise=n)
                for a, b, n in zip(want, got, noise, strict=True)
            )
            problem = next(filter(None, problems), None)
            if not problem:
                self.counts["within the original's own rounding error"] += 1
        return problem and f"wrong: {problem}"

    def _precision(self, *, rounds):
        """The float type whose rounding the result may show, or None if it must be exact."""
        types = self._witness.types
        if dtypes.FLOAT16 in types:  # The runtime computes in float32 where it has no such kernel.
            return "float16"
        if rounds:
            return "float32" if dtypes.FLOAT in types else "float64"
        return None

    def _is_undefined(self, feed, *, rounds=False):
        with self._unless_the_original_fails():
            reason = undefined_by(self._plain_witness.model, self._tensors(feed), rounds=rounds)
            if not reason:
                return False
            self.counts[f"left out, as they have no one right result: {reason}"] += 1
        return True

    def _has_empty_tensor(self, feed):
        return not all(array.size for array in self._tensors(feed).values())

    def _tensors(self, feed):
        names = {port.name for port in self._plain.graph.input}
        return self._plain_witness.tensors({n: a for n, a in feed.arrays.items() if n in names})

    @cached_property
    def _plain_witness(self):
        is_plain = self._plain is self.proto
        return self._witness if is_plain else Witness(self._plain, load(self._plain))
