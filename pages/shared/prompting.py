"""A box for a prompt, below which two versions of a decoder each go on with it."""

from pathlib import Path

import streamlit as st

from graphwright.core.io.load import SAMPLE_PREFIX
from graphwright.core.model import Model
from graphwright.core.samples import sample_path
from graphwright.pages.shared.data import ask_for_tokenizer, chosen_tokenizer
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.settings import setting
from graphwright.runtime.data.files import StampedPath
from graphwright.runtime.decoding.continuation import MOST_NEW_TOKENS, continue_prompt
from graphwright.runtime.decoding.recognition import interface_of
from graphwright.views.continuation import continuations_html, describe_parting
from graphwright.workspace.goals import is_a_decoder
from graphwright.workspace.workspace import Workspace

_NEW_TOKENS = 40


def is_decoder(space: Workspace, model: Model) -> bool | None:
    """None while a job finds out, which only a model without a cache needs."""
    interface = None if model.is_plain else space.cached(interface_of, model)
    if interface is None or interface.cache:
        return interface is not None
    return run_job("Seeing whether it predicts the next token", is_a_decoder, model)


def prompt_box(space: Workspace, a: Model, b: Model, names: tuple[str, str]) -> None:
    """The prompt and the tokenizer are the workspace's, and so the same on every page."""
    chosen = chosen_tokenizer(space)
    tokenizer = chosen or _tokenizer_of_sample(space)
    if tokenizer is None:
        st.markdown(
            "To turn a prompt into tokens, this needs the model's **tokenizer.json**. "
            "It usually lies beside the model, where you downloaded that."
        )
        ask_for_tokenizer(space, key="prompt-tokenizer")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        hint = "Type the start of a text, and press Enter"
        prompt = st.text_input("Prompt", placeholder=hint, **setting(space, "prompt.text", ""))
        linked = setting(space, "prompt.count", _NEW_TOKENS)
        count = st.number_input("New tokens", 1, MOST_NEW_TOKENS, step=20, width=130, **linked)
    if prompt:
        job = continue_prompt, a, b, prompt, StampedPath.of(tokenizer), count
        if found := run_job("Continuing the prompt", *job, heavy=is_large(a)):
            st.markdown(describe_parting(found))
            st.html(continuations_html(found, names))
    st.caption(
        "Each always takes its likeliest token. Such texts part early even when the error is "
        "small, since one near tie is enough. Judge by the KL divergence, not by where they part."
    )
    if chosen:
        ask_for_tokenizer(space, key="prompt-tokenizer")


def _tokenizer_of_sample(space: Workspace) -> Path | None:
    label = space.versions[0].file_name
    if not label.startswith(SAMPLE_PREFIX):
        return None
    path = sample_path(label.removeprefix(SAMPLE_PREFIX)).with_suffix(".tokenizer.json")
    return path if path.is_file() else None
