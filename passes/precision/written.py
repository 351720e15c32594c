"""The check of a written file: it gets its name only if it bears the search out."""

import math

from graphwright.core.errors import CheckError
from graphwright.core.io import wire
from graphwright.core.io.save import ExternalData, file_bytes
from graphwright.core.limits import MAX_PROTOBUF_BYTES
from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.passes.precision.evaluator import Evaluator
from graphwright.passes.precision.result import QuantizeResult
from graphwright.runtime.compare.metrics import format_error
from graphwright.runtime.decoding.decoder import Decoder
from graphwright.runtime.decoding.quality import DecoderQuality
from graphwright.runtime.decoding.session import DecodingSession, prompt_length
from graphwright.runtime.inputs.supplied import Feed
from graphwright.runtime.session import RunError, Session

_REFERENCE_BYTES = 400
"""At most, for the name of the data file, a place in it, and padding to 64 bytes."""
_PAGE_SHARE = 1 / 256
"""A weight of 1 MiB or more is padded to a page of 4 KiB."""
_MOST_OPTIMIZED_BYTES = 256 << 20
"""Loading a model at the default settings takes about three times its size in memory."""
_DECODING_NOISE = 0.01
"""Integer kernels round one token otherwise than many, which gives a KL of up to this."""


def room_for(model: Model, allowed: float, external_data: ExternalData) -> float:
    """The largest size of a candidate that is sure to be `allowed`, in the form that is written."""
    may_split = model.has_external_data or allowed > MAX_PROTOBUF_BYTES
    is_split = external_data == "always" or (external_data == "auto" and may_split)
    if not is_split or math.isinf(allowed):
        return allowed
    parts = 3 * sum(tensor.nbytes > wire.LARGE_BYTES for tensor in model.tensors())
    return allowed - (parts * _REFERENCE_BYTES + allowed * _PAGE_SHARE)


def require_size(result: QuantizeResult, written: Model) -> None:
    size, allowed = file_bytes(written), result.goal.max_bytes
    if result.fits(result.chosen) and size > allowed:
        raise CheckError(
            f"the written file has {size:,} bytes, over the {allowed:,} allowed; "
            "nothing was written"
        )


def require_loading(written: Model, provider: str) -> str:
    """All that can be checked without data. Returns what that was, as a clause."""
    report_progress("Loading the written model")
    is_optimized = file_bytes(written) <= _MOST_OPTIMIZED_BYTES
    try:
        with Session(written, optimized=is_optimized, provider=provider):
            pass
    except RunError as error:
        raise CheckError(f"ONNX Runtime cannot load the quantized model: {error}") from error
    how = "at its default settings" if is_optimized else "with its optimizations off"
    return f"ONNX Runtime loads it {how}"


def require_reported_errors(result: QuantizeResult, written: Model, evaluator: Evaluator) -> None:
    report_progress("Running the written file")
    reloaded = evaluator.errors_by_default(written)
    for found, reported in zip(reloaded, (result.error, result.held_out_error), strict=True):
        if found is None or reported is None:
            continue
        is_close = math.isclose(found, reported, rel_tol=1e-3, abs_tol=1e-7 * evaluator.scale)
        if not is_close or (result.met and found > result.target):
            raise CheckError(
                f"the written file has the error {format_error(found)} instead of "
                f"{format_error(reported)}; nothing was written"
            )


def require_decoding(result: QuantizeResult, written: Model, evaluator: Evaluator) -> None:
    """The samples have an empty cache. Reading one through the cache must not change its logits."""
    decoder, feed = evaluator.decoder, evaluator.samples.searched[0]
    if decoder is None or not decoder.cache or not decoder.starts_afresh(feed):
        return
    if evaluator.samples.further:  # A merged decoder's errors are measured through its cache.
        return
    report_progress("Decoding through the cache")
    quality = result.chosen.quality
    # Two roundings of the same model may each be as far from the original as was measured.
    allowed = _DECODING_NOISE + 2 * (quality.kl if quality else _DECODING_NOISE)
    try:
        change = _change_by_decoding(written, decoder, feed, result.provider)
        failure = f"differs from reading it at once, by a KL of {format_error(change)}"
    except RunError as error:
        change, failure = math.inf, f"fails: {error}"
    if change <= allowed:
        return
    try:
        is_inherited = _change_by_decoding(result.original, decoder, feed, "cpu") > _DECODING_NOISE
    except RunError:
        is_inherited = True
    if not is_inherited:
        raise CheckError(f"reading a text through the cache {failure}; nothing was written")


def _change_by_decoding(model: Model, decoder: Decoder, feed: Feed, provider: str) -> float:
    tokens, mask = decoder.text_of(feed)
    start = prompt_length(decoder, tokens.shape[1])
    if not mask[:, start:].any():
        return 0.0
    with DecodingSession(model, decoder, optimized=True, provider=provider) as decoding:
        both = (each.run(feed)[decoder.logits][:, start:] for each in (decoding.session, decoding))
        end = decoder.feed(tokens[:, start:], mask[:, start:])
        return DecoderQuality.of(decoder, end, *both).kl
