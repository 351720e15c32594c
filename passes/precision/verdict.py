"""Says whether a candidate meets the target, on what evidence, and what was not judged."""

import math
from typing import TYPE_CHECKING

from graphwright.core.units import counted, format_bytes
from graphwright.passes.precision.candidates import Candidate
from graphwright.runtime.compare.metrics import format_error, metric_name
from graphwright.runtime.decoding.quality import format_perplexity

if TYPE_CHECKING:
    from graphwright.passes.precision.result import QuantizeResult


def verdict_clause(result: "QuantizeResult", candidate: Candidate) -> str:
    if not result.fits(candidate):
        over = format_bytes(candidate.size - result.room)
        return f"{_wanted(result, error=False)} is missed: the model takes {over} more"
    if not candidate.is_measured:
        return _unmeasured(result, candidate)
    target, name, kind = _wanted(result), metric_name(result.goal.metric), result.samples.kind
    if candidate.error > result.target or math.isinf(candidate.error):
        error = format_error(candidate.error)
        return f"{target} is missed: the {name} is {error} on the searched {kind}s"
    if candidate.held_out_error is None:
        return f"{target} is not confirmed: it takes a second, different {kind} to hold out"
    return (
        f"{target} is {'met' if result.meets(candidate) else 'missed'}: the {name} is "
        f"{format_error(candidate.held_out_error)} on "
        f"{counted(len(result.samples.held_out), f'held-out {kind}')}, on {result.place}"
        f"{_beside_the_error(candidate)}{_unjudged(result, candidate)}"
    )


def _unjudged(result: "QuantizeResult", candidate: Candidate) -> str:
    if candidate.quality is None or not result.beside_logits:
        return ""
    return f"; only the logits were judged, not {', '.join(map(repr, result.beside_logits))}"


def _wanted(result: "QuantizeResult", *, error: bool = True) -> str:
    limits = [f"{result.target:.3g}"] if error and math.isfinite(result.target) else []
    if result.goal.max_size is not None:
        limits.append(f"{result.goal.max_bytes:,} bytes")
    return f"the target of {' within '.join(limits)}"


def _unmeasured(result: "QuantizeResult", candidate: Candidate) -> str:
    if candidate.predicted_error is not None:
        name, error = metric_name(result.goal.metric), format_error(candidate.predicted_error)
        return f"the {name} is predicted to be {error}, and has not been measured"
    if result.samples.used:
        return "its error has not been measured"
    loading = f"{result.loading}, but " if result.loading else ""
    return f"{loading}with no data it was never run, so its error is not known"


def _beside_the_error(candidate: Candidate) -> str:
    if (quality := candidate.quality) is None:
        return ""
    before, after = map(format_perplexity, (quality.original_perplexity, quality.perplexity))
    return (
        f"; the top token is the same for {quality.top_agreement:.1%}, and the perplexity is "
        f"{after} against the original's {before}"
    )
