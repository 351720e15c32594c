"""Export: is it still right, what did I gain, and how do I repeat it?"""

from collections.abc import Sequence

import streamlit as st

from graphwright.analysis.diff import find_difference
from graphwright.pages.export_parts.changes import draw_side, list_changes
from graphwright.pages.export_parts.offer import offer_model
from graphwright.pages.export_parts.pairing import Pair, choose_pair, read_upload, verification_of
from graphwright.pages.export_parts.repeating import offer_recipe
from graphwright.pages.shared.commands import (
    command_line,
    commands_of,
    flags_of,
    show_commands,
    size_flags,
)
from graphwright.pages.shared.downloads import file_stem
from graphwright.pages.shared.header import start_page
from graphwright.pages.shared.history import play_version
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.navigation import page_link
from graphwright.pages.shared.settings import setting
from graphwright.pages.shared.text import escape
from graphwright.passes.contract import SizeOptions
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.inputs.sizes import describe_symbols
from graphwright.runtime.timing import Timing, time_models
from graphwright.views.comparison import (
    OUTPUT_HEADERS,
    Figure,
    counted_figures,
    describe_timing,
    output_rows,
    timed_figures,
)
from graphwright.views.reporting import make_report, summarize_both
from graphwright.workspace.workspace import Workspace

_TIMING_SECONDS = 1.5
_RESULT = "Result"
_REPORT = "export.report"
_BOXES = {
    "equal": (st.success, "verified"),
    "different": (st.error, "error"),
    "not verified": (st.warning, "warning"),
}


def show() -> None:
    space = start_page("export", sizes=True)
    played = [version for version in space.version.lineage if version.history]
    titles = {_RESULT: _RESULT} | {each.id: f"Steps: {escape(each.name)}" for each in played}
    # It is always there, so that what follows keeps its place and the canvas its viewport.
    with st.container(key="export-views"):
        view = played and st.segmented_control(
            "View",
            titles,
            default=_RESULT,
            format_func=titles.__getitem__,
            required=True,
            label_visibility="collapsed",
            key=f"export-view-{space.version.id}",
        )
    if version := next((each for each in played if each.id == view), None):
        play_version(space, version)
    else:
        _export(space)


@st.fragment
def _export(space: Workspace) -> None:
    picture, side = st.columns([1.15, 1])
    side = side.container(height="stretch")
    status = side.container(key="export-status")
    with status:
        read_upload(space)
    with picture.container(horizontal=True, wrap=False):
        pair = choose_pair(space)
        shown, difference = pair.after, None
        if not pair.is_single:
            st.space("stretch")
            chosen = st.segmented_control(
                "Side",
                ["Before", "After"],
                required=True,
                label_visibility="collapsed",
                **setting(space, "export.side", "After"),
            )
            shown = pair.before if chosen == "Before" else pair.after
    with status:
        verification = _show_verdict(space, pair)
    with side:
        with st.container(key="export-figures"):
            timings = _show_figures(space, pair, verification)
        with st.container(key="export-offer", horizontal=True, vertical_alignment="center"):
            if not space.model.is_plain:
                offer_model(space, pair, verification)
            _offer_report(space, pair, verification, timings)
        if not pair.is_single:
            tabs = ["Changes", "Verification", "Commands", "Recipe"]
            changes, outputs, repeat, recipe = st.tabs(tabs, height="stretch")
            with recipe:
                offer_recipe(space)
            with changes:
                models = pair.before.model, pair.after.model
                difference = run_job("Matching nodes", find_difference, *models)
                if difference:
                    list_changes(space, pair, shown, difference)
            with outputs:
                _show_outputs(verification)
        with st.container() if pair.is_single else repeat:
            show_commands(_commands(space, pair))
    with picture:
        draw_side(space, pair, shown, difference)


def _show_verdict(space: Workspace, pair: Pair) -> Verification | None:
    if pair.is_single:
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            if space.model.is_plain:
                st.markdown("A plain graph can be compared with another, but not run.")
            else:
                st.markdown("This is the model as you opened it.", width="stretch")
                page_link("optimize", "Optimize it")
        return None
    found = verification_of(space, pair, "Verifying")
    if found is None:
        return None
    names = f"**{escape(pair.after.name)}** against **{escape(pair.before.name)}**"
    if found.status == "different" and pair.intended_changes:
        why = "; ".join(
            f"{v.name}: {v.verdict.summary}" for v in pair.intended_changes if v.verdict
        )
        st.info(f"{names}: not meant to be equal ({escape(why)})", icon=":material/rule:")
    else:
        box, icon = _BOXES[found.status]
        box(f"{names}, {escape(found.summary)}", icon=f":material/{icon}:")
    return found


def _show_figures(
    space: Workspace, pair: Pair, verification: Verification | None
) -> list[Timing] | None:
    before, after = pair.before.model, pair.after.model
    sizes = pair.sizes(space)
    place = st.container()
    summaries = run_job("Counting both", summarize_both, before, after, **sizes)
    if summaries is None:
        return None
    timings = None
    can_run = verification is not None and verification.trials and not verification.interface
    if can_run or (pair.is_single and not after.is_plain):
        timings = run_job(
            "Measuring latency and load time",
            time_models,
            [after] if pair.is_single else [before, after],
            seconds=_TIMING_SECONDS,
            heavy=is_large(before),
            **sizes,
        )
    with place.grid(3):
        at = describe_symbols(summaries[0].sizes.symbols)
        for figure in counted_figures(*summaries):
            is_sized = at and figure.name == "FLOPs"
            _show_figure(figure, pair, f"For one run at {at}." if is_sized else "")
        if timings:
            for figure in timed_figures(timings):
                _show_figure(figure, pair, describe_timing(timings[0]))
    return timings


def _show_figure(figure: Figure, pair: Pair, about: str) -> None:
    has_moved = figure.change.startswith(("+", "-"))
    st.metric(
        figure.name,
        figure.after,
        None if pair.is_single else figure.change,
        delta_color="inverse" if has_moved else "off",
        delta_arrow="auto" if has_moved else "off",
        delta_description=None if pair.is_single else f"from {figure.before}",
        help=escape(about) if about else None,
    )


def _show_outputs(verification: Verification | None) -> None:
    if verification is None:
        return
    if rows := output_rows(verification):
        table = [dict(zip(OUTPUT_HEADERS, row, strict=True)) for row in rows]
        st.dataframe(table, hide_index=True, height=min(180, 36 + 35 * len(rows)))
    lines = [*verification.interface, *verification.notes]
    lines += [f"they differ on {n} = {value}" for n, value in verification.shown_inputs().items()]
    lines += [f"ran both on: {trial}" for trial in verification.trials]
    st.caption("\n".join(f"- {escape(line)}" for line in lines or [verification.summary]))


def _commands(space: Workspace, pair: Pair) -> list[str]:
    files = pair.before.file_name, pair.after.file_name
    if pair.is_single:
        return [command_line(["info", files[0], *size_flags(space)])]
    lines = list(dict.fromkeys([*commands_of(space, pair.before), *commands_of(space, pair.after)]))
    if not space.model.is_plain:
        (flags,) = flags_of(space, [SizeOptions(dims=pair.fixed_dims, inputs=space.inputs)])
        lines.append(command_line(["verify", *files, *flags]))
    return [*lines, command_line(["diff", *files, "--report", "report.html"])]


def _offer_report(
    space: Workspace,
    pair: Pair,
    verification: Verification | None,
    timings: Sequence[Timing] | None,
) -> None:
    """It is made on request, since drawing a large graph twice takes seconds."""
    asked = pair, space.sizes
    if space.transient.get(_REPORT) != asked:
        st.button(
            "Make a report",
            icon=":material/description:",
            help="One HTML file with all that is on this page. It works offline.",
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
        commands=_commands(space, pair),
        **pair.sizes(space),
    )
    if page:
        name = f"{file_stem(space)}.report.html"
        st.download_button(
            "Download the report", page, name, on_click="ignore", icon=":material/download:"
        )
