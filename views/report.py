"""One HTML file that tells what became of a model, and needs nothing from anywhere else."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from html import escape
from pathlib import Path

from graphwright.analysis.diff import Difference
from graphwright.core.model import Model
from graphwright.core.steps import Step
from graphwright.core.units import capitalized
from graphwright.passes.contract import Verdict
from graphwright.runtime.compare.verification import Verification
from graphwright.views.canvas.export import to_html
from graphwright.views.comparison import OUTPUT_HEADERS, Figure, output_rows
from graphwright.views.diff import (
    IDENTICAL,
    OPERATOR_HEADERS,
    changed_nodes,
    diff_overlay,
    operator_changes,
)
from graphwright.views.grouped_history import single_steps
from graphwright.views.html import table, text

_STYLE = Path(__file__).with_name("report.css")
_MOST_ROWS = 5000
_MOST_DRAWN_NODES = 50_000


@dataclass(frozen=True)
class Report:
    title: str
    before: Model
    after: Model
    difference: Difference
    verification: Verification
    figures: Sequence[Figure]
    notes: Sequence[str] = ()
    """How the figures were found."""
    steps: Sequence[Step] = ()
    commands: Sequence[str] = ()
    verdict: Verdict | None = None
    """The pass's own, for a model that is not meant to equal the other."""


def report_html(report: Report) -> str:
    sections = (_figures, _verification, _pictures, _changes, _steps, _commands)
    verdict = report.verdict or Verdict.of(report.verification)
    summary = (report.verdict or report.verification).summary
    return "\n".join(
        [
            '<!doctype html><html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{text(report.title)} · Graphwright</title>",
            f"<style>{_STYLE.read_text(encoding='utf-8')}</style></head><body>",
            f"<h1>{text(report.title)}</h1>",
            f'<p class="verdict" data-status="{verdict.status}">',
            f"{text(capitalized(summary))}</p>",
            *(piece for section in sections for piece in section(report)),
            "</body></html>",
        ]
    )


def _figures(report: Report) -> Iterator[str]:
    yield table(map(astuple, report.figures), ["", "Before", "After", "Change"], kind="numbers")
    yield from map(_note, report.notes)


def _verification(report: Report) -> Iterator[str]:
    found = report.verification
    if found.outputs:
        yield "<h2>Verification</h2>"
        yield table(output_rows(found), OUTPUT_HEADERS, kind="numbers")
        yield _note(f"Inputs: {'; '.join(found.trials)}.")
        yield from map(_note, found.notes)
    if failing := found.shown_inputs():
        yield table(failing.items(), ["They differ on the input", ""])


def _pictures(report: Report) -> Iterator[str]:
    yield "<h2>The graph</h2>"
    for name, model in (("After", report.after), ("Before", report.before)):
        if len(model.nodes) > _MOST_DRAWN_NODES:
            yield _note(f"{name}: not drawn, since it has more than {_MOST_DRAWN_NODES:,} nodes.")
        elif name == "After" or not report.difference.is_empty:
            page = to_html(model, diff_overlay(report.difference, after=name == "After"))
            yield f"<details open><summary>{name}</summary>"
            yield f'<iframe title="{name}" srcdoc="{escape(page)}"></iframe></details>'


def _changes(report: Report) -> Iterator[str]:
    sides = report.before, report.after, report.difference
    yield "<h2>What changed</h2>"
    if report.difference.is_empty:
        yield f"<p>{IDENTICAL}</p>"
    yield from (f"<p>{text(change.describe())}</p>" for change in report.difference.interface)
    if rows := operator_changes(*sides):
        yield table(rows, OPERATOR_HEADERS, kind="numbers")
        nodes = [(node.fate, node.op, node.label, node.detail) for node in changed_nodes(*sides)]
        yield _folded("Node by node", nodes, ["", "Operator", "Node", "Change"])


def _steps(report: Report) -> Iterator[str]:
    """Steps are grouped as in the app, and a group unfolds to its single steps."""
    if not report.steps:
        return
    yield "<h2>How it changed</h2>"
    counts, places = Counter[str](), Counter[str]()
    for step in report.steps:
        counts[step.action] += 1
        places[step.action] += len(single_steps(step))
    rows = [(rule, counts[rule], count) for rule, count in places.most_common()]
    yield table(rows, ["Rule", "Steps", "Places"], kind="numbers")
    yield f'<details open><summary>Step by step ({len(report.steps):,})</summary><ol class="steps">'
    room = _MOST_ROWS
    for step in report.steps[:_MOST_ROWS]:
        singles = single_steps(step)
        title = f"<b>{text(step.action)}</b> {text(step.state.get('where', ''))}"
        if len(singles) == 1:
            yield f"<li>{title} {text(step.sentence)}</li>"
            continue
        listed = singles[: max(1, room)]
        room -= len(listed)
        items = "".join(f"<li>{text(single.sentence)}</li>" for single in listed)
        rest = _note(f"And {len(singles) - len(listed):,} more.") if listed != singles else ""
        yield f"<li><details><summary>{title}</summary><ol>{items}</ol>{rest}</details></li>"
    yield "</ol></details>"
    if len(report.steps) > _MOST_ROWS:
        yield _note(f"These are the first {_MOST_ROWS:,}.")


def _commands(report: Report) -> Iterator[str]:
    if report.commands:
        yield "<h2>To repeat it</h2>"
        yield "<pre>" + escape("\n".join(report.commands)) + "</pre>"


def _note(sentence: str) -> str:
    return f'<p class="note">{text(sentence)}</p>'


def _folded(title: str, rows: Sequence[Sequence[object]], headers: Sequence[str]) -> str:
    rest = _note(f"These are the first {_MOST_ROWS:,}.") if len(rows) > _MOST_ROWS else ""
    listed = table(rows[:_MOST_ROWS], headers)
    return f"<details><summary>{title} ({len(rows):,})</summary>{listed}{rest}</details>"
