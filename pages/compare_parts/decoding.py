"""What the page adds for a decoder: how well B predicts, and how fast both decode."""

import streamlit as st

from graphwright.core.model import Model
from graphwright.pages.shared.figures import show_figure
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.pairs import Pair
from graphwright.pages.shared.settings import setting
from graphwright.passes.verify_result import Comparison
from graphwright.runtime.decoding.decoder import Decoder
from graphwright.runtime.decoding.recognition import common_interface
from graphwright.runtime.decoding.speed import (
    CONTEXT,
    MOST_CONTEXT,
    DecodingSpeed,
    require_context,
    time_decoding,
)
from graphwright.runtime.providers import CPU
from graphwright.runtime.timing import BUSY, app_threads
from graphwright.views.comparison import decoding_figures, describe_decoding, quality_figures
from graphwright.workspace.workspace import Workspace


def show_quality(found: Comparison | None) -> None:
    if found is None or not found.accuracy or not (quality := found.accuracy.quality):
        return
    with st.grid(3):
        for figure in quality_figures(quality):
            show_figure(figure, not figure.before, f"On {quality.tokens:,} tokens.")


def show_decoding_speed(space: Workspace, pair: Pair, provider: str) -> bool:
    """False while it measures, so that no other timing runs beside it."""
    a, b = pair.before.model, pair.after.model
    decoders = run_job("Looking for a decoder", _decoders, a, b)
    if not decoders:
        return decoders is not None
    context = st.number_input(
        "Tokens read before decoding",
        1,
        MOST_CONTEXT,
        step=CONTEXT,
        placeholder=str(CONTEXT),
        **setting(space, "compare.context", None),
    )
    is_single = pair.is_single and provider == CPU
    models, providers = ([a], [CPU]) if is_single else ([a, b], [CPU, provider])
    job = _timed, models, decoders[0], context, providers
    if not (speeds := run_job("Timing the decoding", *job, heavy=is_large(a))):
        return False
    with st.grid(2):
        for figure in decoding_figures(speeds):
            show_figure(figure, is_single)
    is_busy = any(speed.step.is_disturbed for speed in speeds)
    st.caption(describe_decoding(speeds) + (f" {BUSY.capitalize()}." if is_busy else ""))
    return True


def _decoders(a: Model, b: Model) -> list[Decoder]:
    """The interface of both, if they are decoders. A job's None would mean that it still runs."""
    decoder = Decoder.of(a)
    both = decoder and common_interface(decoder, b)
    return [both] if both else []


def _timed(
    models: list[Model], decoder: Decoder, context: int | None, providers: list[str]
) -> list[DecodingSpeed]:
    require_context(context, models[0])
    threads = app_threads() if set(providers) == {CPU} else 0
    return time_decoding(models, decoder, context, threads=threads, providers=providers)
