"""Two continuations of one prompt, marked from where they part. All that they hold stays text."""

from html import escape

from graphwright.core.units import counted
from graphwright.runtime.decoding.continuation import Continuation, Continuations
from graphwright.views.text import visible

_PROMPT_LIMIT = 300
_CHOICES = 3


def describe_parting(found: Continuations) -> str:
    """As Markdown."""
    if found.parting is None:
        return f"They write **the same {counted(len(found.a.tokens), 'token')}**."
    if found.parting == 0:
        return "They part **at the first token**."
    return f"They part **after {counted(found.parting, 'token')}**, where the colour begins."


def continuations_html(found: Continuations, names: tuple[str, str]) -> str:
    sides = (_side(found, own, name) for own, name in zip((found.a, found.b), names, strict=True))
    return f'<div class="continuations">{"".join(sides)}</div>'


def _side(found: Continuations, own: Continuation, name: str) -> str:
    prompt = found.prompt[-_PROMPT_LIMIT:]
    prompt = prompt if prompt == found.prompt else f"…{prompt}"
    rest = own.text.removeprefix(found.shared)
    marked = f"<mark>{_lines(rest)}</mark>" if rest else ""
    choices = ", ".join(
        f"<code>{escape(visible(choice.text))}</code> {choice.probability:.1%}"
        for choice in own.choices[:_CHOICES]
    )
    return (
        f"<section><b>{escape(visible(name))}</b>"
        f"<p><i>{_lines(prompt)}</i>{_lines(found.shared)}{marked}</p>"
        f"<small>{f'Where they part: {choices}' if choices else ''}</small></section>"
    )


def _lines(text: str) -> str:
    return "<br>".join(escape(visible(line)) for line in text.split("\n"))
