"""What came of the last goal: each stage's figures and verdict, and the best one to download."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import streamlit as st

from graphwright.core.units import counted, format_bytes, format_seconds
from graphwright.pages.shared.downloads import version_download
from graphwright.pages.shared.failures import offer
from graphwright.pages.shared.figures import show_figure
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.navigation import page_link
from graphwright.pages.shared.notes import show_notes
from graphwright.pages.shared.pairs import Pair
from graphwright.pages.shared.remedies import Remedy
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.wording import worded
from graphwright.runtime.decoding.speed import DecodingSpeed
from graphwright.runtime.inputs.sizes import describe_symbols
from graphwright.runtime.timing import BUSY, Timing
from graphwright.views.comparison import (
    Figure,
    decoding_figures,
    describe_decoding,
    describe_timing,
    size_figure,
    timed_figures,
)
from graphwright.workspace.gains import Gains, StageFigures, measure_gains
from graphwright.workspace.goals import Aim, has_only_generated_inputs
from graphwright.workspace.version import Version
from graphwright.workspace.workspace import Workspace

AIMS: dict[Aim, str] = {"smaller": "Smaller", "faster": "Faster", "device": "Fits a device"}
_OUTCOME, _IS_FRESH = "goal.outcome", "goal.is-fresh"
_NO_GAIN = {
    "smaller": "is not even 1% smaller than",
    "faster": "is not measurably faster than",
    "device": "is predicted to fit the device no better than",
}


def record_outcome(
    space: Workspace, aim: Aim, target: str | Path | None, stages: Sequence[Version], stop: str
) -> None:
    """`stages` begin with the start. `stop` says why the recipe ended early, if it did."""
    space.settings[_OUTCOME] = (aim, target, tuple(stage.id for stage in stages), stop)
    space.transient[_IS_FRESH] = True


def _stages(space: Workspace) -> list[Version]:
    """Those of the last goal, while they all exist and one of them is chosen."""
    if _OUTCOME not in space.settings:
        return []
    _, _, ids, _ = space.settings[_OUTCOME]
    stages = [version for version in space.versions if version.id in ids]
    return stages if len(stages) == len(ids) and space.version in stages else []


def starting_version(space: Workspace) -> Version:
    """Another goal starts where the last one did, so that errors do not add up."""
    return next(iter(_stages(space)), space.version)


def show_outcome(space: Workspace) -> bool:
    """False while the stages are being timed, which other jobs would disturb."""
    stages = _stages(space)
    if not stages:
        return True
    aim, target, _, stop = space.settings[_OUTCOME]
    if len(stages) == 1:
        st.warning(worded(f"Nothing was made. {stop}."))
        return True
    gains = run_job(
        "Measuring the gain",
        measure_gains,
        [stage.model for stage in stages],
        aim,
        target,
        heavy=is_large(stages[0].model),
        **Pair(stages[0], stages[-1]).sizes(space),
    )
    if gains is None:
        return False
    best = stages[gains.best]
    if space.transient.pop(_IS_FRESH, False) and best is not space.version:
        space.choose(best)
        st.rerun()
    with st.container(key="goal-outcome", border=True, gap="xsmall"):
        if gains.best:
            _show_best(space, stages, gains)
        for index in range(gains.best + 1, len(stages)):
            names = f"“{stages[index].name}” {_NO_GAIN[aim]} “{best.name}”."
            st.info(escape(names + ("" if gains.best else " Export has it anyway.")))
        if stop:
            st.warning(worded(f"{stop}. That stage was not kept."))
        _doubt_the_times(space, gains)
        _offer_sizes(space, gains.stages[-1])
        _show_stages(stages, gains)
    return True


def _show_best(space: Workspace, stages: Sequence[Version], gains: Gains) -> None:
    best, before, after = stages[gains.best], gains.stages[0], gains.stages[gains.best]
    with st.container(horizontal=True, gap="small"):
        show_figure(size_figure(before.size, after.size))
        _show_speed(before, after)
        if before.fit and after.fit:
            old, new = before.fit.refused, after.fit.refused
            about = f"Nodes. The device is predicted to run {counted(after.fit.regions, 'region')}."
            change = f"{new - old:+,}" if new != old else "="
            show_figure(Figure("Predicted on CPU", f"{old:,}", f"{new:,}", change), about=about)
    with st.container(horizontal=True, vertical_alignment="center"):
        version_download(space, best, key="goal-download")
        page_link("export", "Report and recipe")
    if best.verdict:
        against = f"Against “{best.parent.name}”" if best.parent else ""
        st.caption(worded(f"{against}, {best.verdict.summary}."))
    if has_only_generated_inputs(best.step):
        st.warning("The error on real data is unknown. Add data below, and run it again.")


def _show_speed(before: StageFigures, after: StageFigures) -> None:
    old, new = before.timing, after.timing
    if isinstance(old, Timing) and isinstance(new, Timing):
        figure, about = timed_figures([old, new])[0], describe_timing(old)
    elif isinstance(old, DecodingSpeed) and isinstance(new, DecodingSpeed):
        figure, about = decoding_figures([old, new])[0], describe_decoding([old, new])
    else:
        return
    show_figure(figure, about=about)


def _doubt_the_times(space: Workspace, gains: Gains) -> None:
    if gains.untimed:
        show_notes([f"the latency could not be measured: {gains.untimed}"])
    elif gains.is_disturbed:

        def measure_again() -> None:
            space.jobs.drop_if(lambda job: job.result is gains)
            space.transient[_IS_FRESH] = True

        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            show_notes([BUSY])
            offer(Remedy("measure", "Measure again", measure_again), "goal")


def _offer_sizes(space: Workspace, last: StageFigures) -> None:
    if last.fit and (dims := last.fit.helpful_dims) and not dims.items() <= space.dims.items():
        st.caption("The device wants fixed sizes. Set these, or your own, and run it again.")
        label = f"Set {describe_symbols(dims)}"
        offer(Remedy("fix-sizes", label, partial(space.dims.update, dims)), "goal")


def _show_stages(stages: Sequence[Version], gains: Gains) -> None:
    with st.expander("Each stage", type="compact"):
        for stage, figures in zip(stages, gains.stages, strict=True):
            facts = [format_bytes(figures.size)]
            if figures.seconds:
                unit = "a token" if isinstance(figures.timing, DecodingSpeed) else "a run"
                facts.append(f"{format_seconds(figures.seconds.median)} {unit}")
            if figures.fit:
                facts.append(f"{counted(figures.fit.refused, 'node')} predicted on the CPU")
            st.markdown(f"**{escape(stage.name)}**&ensp;{escape(' · '.join(facts))}")
            if stage.verdict and stage is not stages[0]:
                st.caption(worded(" ".join([f"{stage.verdict.summary}.", *stage.notes])))
