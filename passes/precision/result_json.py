"""What `quantize --json` adds to the keys that every pass has."""

from typing import TYPE_CHECKING, Any

from graphwright.core.model import Address
from graphwright.passes.precision.bisection import Nodes
from graphwright.passes.precision.candidates import Candidate
from graphwright.runtime.compare.metrics import metric_key
from graphwright.runtime.compare.verification import finite_or_none

if TYPE_CHECKING:
    from graphwright.passes.precision.result import QuantizeResult


def search_json(result: "QuantizeResult") -> dict[str, Any]:
    outcome = result.outcome
    return {
        **_candidate_json(result, result.chosen),
        "target": finite_or_none(result.target),
        "search_limit": finite_or_none(outcome.limit),
        "max_bytes": result.goal.max_size,
        "metric": metric_key(result.goal.metric),
        "high": result.goal.high,
        "low": result.goal.low,
        "objective": result.goal.minimizes,
        "device": result.device,
        "original_latency_seconds": finite_or_none(result.original_latency),
        "original_bytes": result.original_size,
        "latency_label": result.latency_label,
        "provider": result.provider,
        "busy": result.was_busy,
        "reduce_range": result.reduce_range,
        "opset": result.model.opset,
        "samples": {
            "searched": result.samples.searched,
            "held_out": result.samples.held_out,
            "calibrating": result.samples.calibrating,
            "self_written": result.samples.is_sampled,
            "available": result.samples.available,
            "generated": result.samples.is_generated,
        },
        "evaluations": outcome.evaluations,
        "bisection": {
            "evaluations": outcome.bisection_evaluations,
            "candidate": outcome.bisected.number if outcome.bisected else None,
            "side": outcome.cut.side if outcome.cut else None,
            "depth": outcome.cut.depth if outcome.cut else None,
            "cuts": [
                {"side": cut.side, "depth": cut.depth, "error": finite_or_none(cut.error)}
                for cut in outcome.cuts
            ],
        },
        "sensitivity": [
            {"nodes": _addresses(result, layer.nodes), "error": finite_or_none(layer.error)}
            for layer in outcome.sensitivities
        ],
        "weights": [
            {
                "name": weight.name,
                "nodes": list(map(result.original.address, weight.nodes)),
                "bits": weight.bits,
                "bytes": weight.size,
                "float_bytes": weight.float_size,
                "sensitivity": finite_or_none(weight.sensitivity),
            }
            for weight in result.weights()
        ],
        "left_alone": [
            {"node": result.original.address(node), "reason": reason}
            for node, reason in result.left_alone.items()
        ],
        "candidates": [_candidate_json(result, candidate) for candidate in result.candidates],
    }


def _candidate_json(result: "QuantizeResult", candidate: Candidate) -> dict[str, object]:
    return {
        "candidate": candidate.number,
        "origin": candidate.origin,
        "scheme": candidate.scheme,
        "error": finite_or_none(candidate.error),
        "held_out_error": finite_or_none(candidate.held_out_error),
        "measured": candidate.is_measured,
        "predicted_error": finite_or_none(candidate.predicted_error),
        "quality": candidate.quality and candidate.quality.to_json(),
        "met": result.meets(candidate),
        "latency_seconds": finite_or_none(candidate.latency),
        "bytes": candidate.size,
        "low_nodes": _addresses(result, candidate.low),
        "failure": candidate.failure or None,
    }


def _addresses(result: "QuantizeResult", units: Nodes) -> list[Address]:
    return list(map(result.original.address, result.originals(units)))
