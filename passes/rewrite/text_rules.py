"""Rules with no Python: a graph to look for, and one to put in its place, in ONNX text.

<format: 1, opset: 18>

# Two negations cancel.
# priority: front
cancel_negations (float[4] x) => (float[4] y)
before { t = Neg(x)  y = Neg(t) }
after  { y = Identity(x) }
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from graphwright.core.dag import Dag
from graphwright.core.errors import InputError, unknown_name
from graphwright.core.model import Model, Node
from graphwright.passes.rewrite.patterns import Pattern
from graphwright.passes.rewrite.proposal import Proposal
from graphwright.passes.rewrite.rule import Example, Priority, Rule, rule
from graphwright.passes.rewrite.typed import (
    DEFAULT_OPSET,
    blanked,
    line_at,
    parse_typed,
    without_comments,
)
from graphwright.passes.rewrite.view import GraphView

FORMAT = 1
MAX_PATTERN_NODES = 16
"""Each operator whose operands commute may double the work of a match."""
PRIORITIES = {priority.name.lower(): priority for priority in Priority}

_HEADER = re.compile(r"\s*<\s*format\s*:\s*(\d{1,4})\s*(?:,\s*opset\s*:\s*(\d{1,4})\s*)?>")
_BRACES = r"(\{(?:[^{}]|\{[^{}]*\})*\})"
_PARTS = {
    "name": (r"([A-Za-z]\w*)", "the name of a rule"),
    "inputs": (r"\(([^()]*)\)", "the inputs, as in (float[4] x)"),
    "outputs": (r"=>\s*\(([^()]*)\)", "the output, as in => (float[4] y)"),
    "constants": (r"(?:<([^<>]*)>)?", "constants, as in <float two = {2}>"),
    "before": (rf"before\s*{_BRACES}", "before { the nodes to look for }"),
    "after": (rf"after\s*{_BRACES}", "after { the nodes to put in their place }"),
}
_Parts = Mapping[str, re.Match[str]]


def parse_rules(text: str) -> list[Rule]:
    """In the order of the text. An error starts "line N:"."""
    code = without_comments(text)
    position, opset = _read_header(code)
    rules: dict[str, Rule] = {}
    while code[position:].strip():
        parts = _read_parts(code, position)
        start = parts["name"].start()
        try:
            found = _rule_of(code, parts, text[position:start], opset)
            if rules.setdefault(found.name, found) is not found:
                raise InputError(f"there are two rules named {found.name!r}")
        except InputError as error:
            if str(error).startswith("line "):
                raise
            raise InputError(f"line {line_at(code, start)}: {error}") from error
        position = parts["after"].end()
    return list(rules.values())


def priority_named(name: str) -> Priority:
    if name.lower() not in PRIORITIES:
        raise unknown_name("priority", name, PRIORITIES)
    return PRIORITIES[name.lower()]


def _read_header(code: str) -> tuple[int, int]:
    """Where it ends, and the opset."""
    header = _HEADER.match(code)
    if header is None:
        return 0, DEFAULT_OPSET
    if int(header[1]) != FORMAT:
        line = line_at(code, header.start(1))
        raise InputError(f"line {line}: rules of format {header[1]} need a later Graphwright")
    return header.end(), int(header[2] or DEFAULT_OPSET)


def _read_parts(code: str, position: int) -> _Parts:
    parts = {}
    for name, (pattern, expected) in _PARTS.items():
        position = len(code) - len(code[position:].lstrip())
        found = re.compile(pattern).match(code, position)
        if found is None:
            line = line_at(code, min(position, len(code.rstrip())))
            raise InputError(f"line {line}: expected {expected}")
        parts[name], position = found, found.end()
    return parts


def _rule_of(code: str, parts: _Parts, preamble: str, opset: int) -> Rule:
    pattern = Pattern(_side(code, parts, "before", opset), _side(code, parts, "after", opset))
    _require_usable(pattern)
    example = Example(
        inputs=parts["inputs"][1],
        outputs=parts["outputs"][1],
        constants=parts["constants"][1] or "",
        before=parts["before"][1][1:-1],
        after=parts["after"][1][1:-1],
        opset=opset,
    )
    priority, sentences = Priority.HIGH, []
    for comment in re.findall(r"#\s?(.*)", preamble):
        if stated := re.fullmatch(r"\s*priority\s*:\s*(\S*)\s*", comment, re.IGNORECASE):
            priority = priority_named(stated[1])
        else:
            sentences.append(comment.strip())

    def propose(node: Node, graph: GraphView) -> Proposal:
        """A rule in ONNX text."""
        return pattern.propose(node, graph)

    declare = rule(root=pattern.root.op, example=example, priority=priority, accuracy="rounding")
    declared = declare(propose)
    explanation = "\n".join(sentences).strip() or declared.explanation
    return replace(declared, name=parts["name"][1].replace("_", "-"), explanation=explanation)


def _side(code: str, parts: _Parts, side: str, opset: int) -> Model:
    """The signature and one pair of braces are a graph. The rest is blanked, to keep the lines."""
    start, end = parts["name"].start(), parts["constants"].end()
    skipped = blanked(code[end : parts[side].start(1)])
    return parse_typed(
        blanked(code[:start]) + code[start:end] + skipped + parts[side][1], side, opset
    )


def _require_usable(pattern: Pattern) -> None:
    before, after = Dag.of(pattern.before), Dag.of(pattern.after)
    if len(before.outputs) != 1:
        raise InputError("a rule in text has exactly one output")
    for model in (pattern.before, pattern.after):
        if len(model.nodes) > MAX_PATTERN_NODES:
            raise InputError(f"each side of a rule may have at most {MAX_PATTERN_NODES} nodes")
        if not all(node.is_standard and not node.bodies for node in model.nodes.values()):
            raise InputError("a rule in text takes only standard operators without bodies")
        if not all(port.dtype for port in model.graph.inputs):
            raise InputError("each input needs a type, as in float[4] x")
    if before.outputs[0] not in before.producer or before.outputs[0] in pattern.before.constants:
        raise InputError("the graph before must compute its output")
    leading = before.ancestors([pattern.root.id]) | {pattern.root.id}
    for node in pattern.before.graph.nodes:
        if node.id not in leading:
            raise InputError(f"{node.label} does not lead to the output of the graph before")
    for name in after.inputs:
        if name in after.readers and name not in before.readers:
            raise InputError(f"the graph after reads {name}, which the graph before does not")
