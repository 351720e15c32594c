"""Runs a pass for a page, and shows how far its result can be trusted."""

from collections.abc import Iterable
from typing import Literal

import streamlit as st

from graphwright.core.model import Model
from graphwright.core.units import capitalized
from graphwright.pages.shared import safety
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.notes import show_notes
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.visitors import workspace
from graphwright.pages.shared.wording import worded
from graphwright.passes.contract import Pass, R, Verdict
from graphwright.passes.driver import run_pass
from graphwright.passes.options import Options

_BADGES: dict[str, tuple[str, str, Literal["orange", "blue", "green"]]] = {
    "missed": ("Target missed", "warning", "orange"),
    "not verified": ("Not verified", "warning", "orange"),
    "checked": ("Checked", "rule", "blue"),
    "verified": ("Verified", "verified", "green"),
}
"""From the weakest to the strongest."""


def pass_job(label: str, step: Pass[R], model: Model, *, heavy: bool = False) -> R | None:
    """The checked result, as `run_job` gives it."""
    require_allowed(step)
    return run_job(label, run_pass, step, model, heavy=heavy or is_large(model))


def require_allowed(step: Options) -> None:
    """Options outlive the key with which they were chosen."""
    if step.runs_python:
        safety.require_owner("load Python rules")
    if not all(map(workspace().is_upload, step.paths())):
        safety.require_owner("read files on the server")


def verdict_badge(verdicts: dict[str, Verdict]) -> None:
    """The weakest of some verdicts. Its tooltip has each, under its name."""
    found = {verdict.status for verdict in verdicts.values()}
    story = "\n\n".join(f"**{escape(name)}**: {worded(v.summary)}" for name, v in verdicts.items())
    for status, (label, icon, color) in _BADGES.items():
        if status in found:
            st.badge(label, icon=f":material/{icon}:", color=color, help=story)
            return


def show_verdict(verdict: Verdict, notes: Iterable[str] = ()) -> None:
    box = st.success if verdict.has_passed else st.warning
    box(worded(capitalized(verdict.summary)))
    show_notes(notes)
