"""The built-in rules, each run on its own example, and the guide to writing one."""

import re
from dataclasses import dataclass
from pathlib import Path

import onnx

from graphwright.core.io.encode import encode
from graphwright.lessons.links import Sketch
from graphwright.lessons.playground import REWRITING
from graphwright.passes.rewrite.examples import compare_with_example, run_on_example
from graphwright.passes.rules.catalogue import BUILT_IN
from graphwright.views import palette
from graphwright.views.animation import Frame
from graphwright.views.canvas.overlay import Mark, Overlay
from graphwright.views.rewrite import facts_of_steps

_GUIDE = Path(__file__).parents[1] / "docs" / "writing-rules.md"


@dataclass(frozen=True)
class Demonstration:
    before: Frame
    after: Frame
    """What the engine has just made of `before`."""
    sentences: tuple[str, ...]
    verification: str
    sketch: Sketch | None
    """The same in the playground, which has no targets."""


def demonstrate(name: str) -> Demonstration:
    (rule,) = (rule for rule in BUILT_IN if rule.name == name)
    done = run_on_example(rule)
    before, after = done.history.original, done.model
    facts = facts_of_steps(before, after)
    goes = Mark("Goes", palette.REMOVED, [node for node in before.nodes if node not in after.nodes])
    new = Mark("New", palette.ADDED, [node for node in after.nodes if node not in before.nodes])
    sketch = Sketch(onnx.printer.to_text(encode(before)), REWRITING, built_in=(name,))
    return Demonstration(
        Frame(before, facts, Overlay(marks=[goes] if goes.nodes else [])),
        Frame(after, facts, Overlay(marks=[new] if new.nodes else [])),
        tuple(step.why for step in done.history.steps),
        compare_with_example(rule, after).summary,
        None if rule.example.target else sketch,
    )


def guide() -> str:
    """As Markdown. The app does not serve the pages that it links to."""
    return re.sub(r"\[([^]]+)\]\([\w-]+\.md[^)]*\)", r"\1", _GUIDE.read_text(encoding="utf-8"))
