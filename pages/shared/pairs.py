"""Two versions, and the panels about them that Compare and Export share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import streamlit as st

from graphwright.core.history import History
from graphwright.pages.shared.commands import (
    command_line,
    commands_of,
    flags_of,
    size_flags,
)
from graphwright.pages.shared.downloads import download_button, file_stem
from graphwright.pages.shared.figures import show_figure
from graphwright.pages.shared.jobs import is_large, run_again, run_job
from graphwright.pages.shared.notes import show_notes
from graphwright.pages.shared.wording import worded
from graphwright.passes.verify import Verify
from graphwright.runtime.compare.interface import fixed_dims
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.inputs.sizes import describe_symbols
from graphwright.runtime.providers import CPU
from graphwright.runtime.timing import Timing, app_threads, time_models
from graphwright.views.comparison import (
    OUTPUT_HEADERS,
    counted_figures,
    describe_timing,
    output_rows,
    timed_figures,
    timing_doubts,
)
from graphwright.views.reporting import make_report, summarize_both
from graphwright.workspace.version import Version
from graphwright.workspace.workspace import Workspace

_TIMING_SECONDS = 1.5
_MEASURING = "Measuring latency and load time"
_REPORT = "report.asked"


@dataclass(frozen=True)
class Pair:
    before: Version
    after: Version

    @property
    def is_single(self) -> bool:
        return self.before is self.after

    @property
    def is_related(self) -> bool:
        return self.before.lineage[0] is self.after.lineage[0]

    @property
    def intended_changes(self) -> list[Version]:
        """The versions between the two that are not meant to compute what their parents do."""
        between = set(self.before.lineage) ^ set(self.after.lineage)
        both = *self.before.lineage, *self.after.lineage
        return [version for version in both if version in between and version.is_meant_to_differ]

    @property
    def fixed_dims(self) -> dict[str, int]:
        """The axes that were fixed on request. In an upload, a fixed axis is a difference."""
        return fixed_dims(self.before.model, self.after.model) if self.is_related else {}

    def sizes(self, space: Workspace) -> dict[str, Any]:
        """The `dims` and `inputs` keywords at which both can run."""
        return dict(space.sizes_for(self.before.model, self.fixed_dims))

    def history(self) -> History | None:
        """The steps from the first to the second, if that was made from the first."""
        lineage = self.after.lineage
        if self.before not in lineage:
            return None
        later = (each.history for each in lineage[lineage.index(self.before) + 1 :])
        steps = [step for history in later if history for step in history.steps]
        return History(self.before.model, steps)


def show_measurements(
    space: Workspace,
    pair: Pair,
    verification: Verification | None,
    provider: str = CPU,
    columns: int = 3,
) -> list[Timing] | None:
    """The counts and the measured times. The second model runs on `provider`."""
    before, after = pair.before.model, pair.after.model
    sizes = pair.sizes(space)
    place = st.container()
    summaries = run_job("Counting both", summarize_both, before, after, **sizes)
    if summaries is None:
        return None
    timings = None
    is_single = pair.is_single and provider == CPU
    can_run = verification is not None and verification.trials and not verification.interface
    if can_run or (is_single and not after.is_plain):
        timings = run_job(
            _MEASURING,
            time_models,
            [after] if is_single else [before, after],
            providers=() if is_single else (CPU, provider),
            # Another provider must not be held against half of the CPU.
            threads=app_threads() if provider == CPU else 0,
            seconds=_TIMING_SECONDS,
            heavy=is_large(before),
            **sizes,
        )
    with place.grid(columns):
        at = describe_symbols(summaries[0].sizes.symbols)
        for figure in counted_figures(*summaries):
            is_sized = at and figure.name == "FLOPs"
            show_figure(figure, pair.is_single, f"For one run at {at}." if is_sized else "")
        if timings:
            for figure in timed_figures(timings):
                show_figure(figure, is_single, describe_timing(timings[0]))
    if doubts := timing_doubts(timings or ()):
        with place:
            show_notes(doubts)
            st.button("Measure again", key="measure-again", on_click=run_again, args=(_MEASURING,))
    return timings


def show_outputs(verification: Verification | None) -> None:
    if verification is None:
        return
    if rows := output_rows(verification):
        table = [dict(zip(OUTPUT_HEADERS, row, strict=True)) for row in rows]
        st.dataframe(table, hide_index=True, height=min(180, 36 + 35 * len(rows)))
    lines = [*verification.interface, *verification.notes]
    lines += [f"they differ on {n} = {value}" for n, value in verification.shown_inputs().items()]
    lines += [f"ran both on: {trial}" for trial in verification.trials]
    st.caption("\n".join(f"- {worded(line)}" for line in lines or [verification.summary]))


def pair_commands(space: Workspace, pair: Pair, check: Verify) -> list[str]:
    files = pair.before.file_name, pair.after.file_name
    if pair.is_single and not check.provider:
        return [command_line(["info", files[0], *size_flags(space)])]
    lines = list(dict.fromkeys([*commands_of(space, pair.before), *commands_of(space, pair.after)]))
    if not space.model.is_plain:
        (flags,) = flags_of(space, [check])
        lines.append(command_line(["verify", *files, *flags]))
    return [*lines, command_line(["diff", *files, "--report", "report.html"])]


def offer_report(
    space: Workspace,
    pair: Pair,
    verification: Verification | None,
    timings: Sequence[Timing] | None,
    commands: Sequence[str],
) -> None:
    """It is made on request, since drawing a large graph twice takes seconds."""
    asked = pair, space.sizes
    if space.transient.get(_REPORT) != asked:
        st.button(
            "Make a report",
            icon=":material/description:",
            help="One HTML file with the verdict, the figures and both graphs. It works offline.",
            disabled=verification is None and not pair.is_single,
            on_click=space.transient.update,
            args=({_REPORT: asked},),
        )
        return
    names = " → ".join(dict.fromkeys([pair.before.name, pair.after.name]))
    page = run_job(
        "Making the report",
        make_report,
        pair.before.model,
        pair.after.model,
        title=f"{space.model.name}: {names}",
        verification=verification,
        timings=timings,
        steps=pair.after.steps_since(pair.before),
        commands=commands,
        **pair.sizes(space),
    )
    if page:
        name = f"{file_stem(space)}.report.html"
        download_button("Download the report", page, name)
