"""Reads a graph that was typed, in whichever of our formats."""

import re

from graphwright.core.errors import InputError
from graphwright.core.io.plain import parse_plain
from graphwright.core.model import Model
from graphwright.passes.rewrite.typed import parse_typed, without_comments

MAX_LETTERS = 40_000
MAX_NODES = 100
"""Every step of a run gets a frame of its own, so a run grows with the square of the graph."""
_ARROW_LIST_PART = re.compile(
    r"""  "[^"]*" | \[[^]]*\] | \{[^}]*\} | (?:\#|//).* | /\*(?s:.*?)\*/ | subgraph\b[^{]*
        | (?P<words> \w+ (?:[ \t]+\w+)* )
    """,
    re.VERBOSE,
)
"""Words that stand side by side, outside of DOT's quotations, brackets and comments."""


def read_graph(text: str) -> Model:
    """ONNX text with or without its header, DOT, node-link JSON, or an edge list."""
    require_short(text, "graph")
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    code = without_comments(text)
    if not code.strip():
        raise InputError("type a graph, or start from an example")
    if re.search(r"(?im)^\s*(strict\s+)?(di)?graph\b[^({]*\{", code):
        model = parse_plain(text, ".dot")
    elif code.lstrip().startswith("{"):
        model = parse_plain(text, ".json")
    elif re.search(r"=>|^\s*<|=\s*\w+\s*[(<]", code):
        model = parse_typed(text, "graph")
    elif "->" in code:
        model = parse_plain(_arrows_as_dot(text), ".dot")
    else:
        model = parse_plain(text, ".csv")
    if len(model.nodes) > MAX_NODES:
        raise InputError(
            f"the playground takes up to {MAX_NODES} nodes; bring a larger graph to Open as a file"
        )
    return model


def _arrows_as_dot(text: str) -> str:
    """DOT would take `load data -> train model` for four nodes."""
    for number, line in enumerate(text.split("\n"), start=1):
        if re.search(r"->[^;>,]*,[^;>]*->", _ARROW_LIST_PART.sub("", line)):
            raise InputError(f"line {number}: set edges apart by a new line or ;, not by a comma")

    def quoted(part: re.Match[str]) -> str:
        words = (part["words"] or "").split()
        return f'"{" ".join(words)}"' if len(words) > 1 else part[0]

    return f"digraph {{ {_ARROW_LIST_PART.sub(quoted, text)}\n}}"


def require_short(text: str, what: str) -> None:
    if len(text) > MAX_LETTERS:
        raise InputError(f"the text of the {what} may have at most {MAX_LETTERS:,} characters")


def line_of(message: str) -> int | None:
    """The line that a reader's complaint is about."""
    found = re.search(r"\bline (\d+)", message)
    return int(found[1]) if found else None
