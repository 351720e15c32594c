"""Reads ONNX text as people type it, and says on which line it is wrong."""

import re

from graphwright.core.errors import InputError, unknown_name
from graphwright.core.io.load import parse_text
from graphwright.core.model import Model
from graphwright.core.operators import is_too_new, standard_operators
from graphwright.passes.rewrite.validity import FIRST_OPSET, fault_in, signature_of

DEFAULT_OPSET = 18
_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*")|#.*')


def blanked(text: str) -> str:
    """Spaces in place of the text, so that what follows keeps its line and column."""
    return re.sub(r"[^\n]", " ", text)


def without_comments(text: str) -> str:
    return _COMMENT.sub(lambda found: found[1] or blanked(found[0]), text)


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def parse_typed(text: str, name: str, opset: int = DEFAULT_OPSET) -> Model:
    """The header may be left out. Where the place of a fault is known, it starts "line N:"."""
    code = without_comments(text)
    has_header = code.lstrip().startswith("<")
    header = "" if has_header else f'<ir_version: 10, opset_import: ["" : {opset}]> '
    try:
        model = parse_text(header + code.rstrip(), name)
    except InputError as error:
        raise _located(str(error), code) from error
    for node in model.nodes.values():
        node_opset = model.opsets_of(node.graph).get("", 0)
        if not node.is_standard or node_opset < FIRST_OPSET or model.graphs[node.graph].function:
            continue
        if node.op not in standard_operators():
            fault = str(unknown_name("operator", node.op, standard_operators()))
            raise _at_word(node.op, fault, code)
        if is_too_new(node.op, node_opset):
            continue
        signature = signature_of(node.op, node_opset)
        problem = fault_in(node, signature) if signature else f"opset {node_opset} has no {node.op}"
        if problem:
            raise _at_word(next(filter(None, node.outputs), node.op), problem, code, r"[\w\s,]*=")
    return model


def _located(message: str, code: str) -> InputError:
    if found := re.search(r"\(line: (\d+) column: \d+\)\] Error context: (.*)", message):
        line, rest = int(found[1]), found[2]
        context = " ".join(code.split("\n")[line - 1].split())
        reason = rest[rest.find(context) + len(context) :] if context in rest else rest
        return InputError(f"line {line}: {reason.strip() or 'this is not valid ONNX text'}")
    if quoted := re.search(r"'([^']+)'", message):
        return _at_word(quoted[1], message, code)
    return InputError(message)


def _at_word(word: str, message: str, code: str, followed_by: str = "") -> InputError:
    found = re.search(rf"(?<!\w){re.escape(word)}(?!\w){followed_by}(?!>)", code)
    return InputError(f"line {line_at(code, found.start())}: {message}" if found else message)
