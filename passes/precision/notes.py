"""What a user should know before relying on a quantized model."""

from typing import TYPE_CHECKING

from graphwright.core.units import capitalized
from graphwright.passes.precision.bisection import reversals
from graphwright.passes.precision.half_error import SEQUENCE_OPSET
from graphwright.passes.precision.weights.forms import MATMUL_NBITS
from graphwright.runtime.providers import CPU
from graphwright.runtime.timing import BUSY

if TYPE_CHECKING:
    from graphwright.passes.precision.result import QuantizeResult

_FEW_SAMPLES = 8


def notes_on(result: "QuantizeResult") -> tuple[str, ...]:
    return (*_data_notes(result), *_search_notes(result), *_model_notes(result))


def _data_notes(result: "QuantizeResult") -> list[str]:
    notes = [f"{capitalized(note)}." for note in result.samples.notes]
    if not result.samples.used:
        if result.goal.low == "int4":
            notes.append("With --data, error feedback makes the error far smaller.")
    elif result.samples.is_generated:
        notes.append("The inputs were generated, so these errors say little about real data.")
    elif len(result.samples.searched) + len(result.samples.calibrating) < _FEW_SAMPLES:
        notes.append("So few samples give only a rough error; 16 or more are better.")
    if result.error <= result.target < result.chosen.worst_error:
        notes.append(
            "The held-out samples did worse than the margin allows for. More samples, and "
            "more varied ones, give ranges that suit new data."
        )
    return notes


def _search_notes(result: "QuantizeResult") -> list[str]:
    notes = [f"The {name} scheme is ruled out: {why}." for name, why in result.ruled_out.items()]
    if result.beside_logits and result.goal.metric == "l2":
        notes.append(
            f"L2 judges every output, {result.beside_logits[0]!r} too; --metric kl would judge "
            "the logits alone."
        )
    if result.was_busy:
        notes.append(f"{BUSY.capitalize()}. The errors are not affected.")
    if result.outcome.was_capped:
        notes.append(f"The search stopped at its cap of {result.goal.max_evaluations} evaluations.")
    if result.goal.scan and (count := len(reversals(result.outcome.cuts))):
        notes.append(f"At {count} of the cuts, keeping more precise made the error rise.")
    return notes


def _model_notes(result: "QuantizeResult") -> list[str]:
    notes, goal, original = [], result.goal, result.original
    if not result.chosen.low:
        notes.append(f"No node is {goal.low} in this model.")
    elif goal.low == "float16":
        notes.append(_float16_note(result))
    elif goal.minimizes == "latency" and result.chosen.latency > result.original_latency:
        notes.append(
            "On this CPU the result is slower than the original, as small models often are."
        )
    if result.chosen.low and result.chosen.size > result.original_size:
        notes.append("The result is larger than the original: its weights are too few to pay.")
    if result.model.opset != original.opset:
        notes.append(f"The opset was raised from {original.opset} to {result.model.opset}.")
    if result.chosen.pieces and result.reduce_range is False:
        notes.append("With full-range weights, sums saturate on an x86 CPU without VNNI.")
    if any(node.op == MATMUL_NBITS for node in result.model.nodes.values()):
        notes.append(
            "It has MatMulNBits, which is ONNX Runtime's own operator, as the target does."
        )
    return notes


def _float16_note(result: "QuantizeResult") -> str:
    cause = "A CPU computes much of float16 in float32"
    if result.provider == CPU and result.model.opset >= SEQUENCE_OPSET:
        cause = "The errors include rounding each result to float16, but sums were in float32"
    return f"{cause}, so a GPU may show a larger error. A CPU's latency says nothing of a GPU's."
