"""Reads the nodes and edges of a DOT file, as https://graphviz.org/doc/info/lang.html defines it.

Graphviz's own parser is one for the whole process and reports on standard error, and pydot's
recurses and needs minutes for a large graph. Neither suits a server that names the faulty line.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from graphwright.core.errors import InputError
from graphwright.core.limits import MAX_EDGES, MAX_NESTING

Properties = dict[str, str]

_TOKEN = re.compile(
    r"""(?P<blank> \s+ | //.* | \#.* | /\*(?s:.*?)\*/ )
      | (?P<sign> -> | -- | [][{}=;,:+<] )
      | (?P<word> (?<!\w) -?(?:\.[0-9]++|[0-9]++\.?[0-9]*+)(?:[eE][-+]?[0-9]+)? (?!\w)
               | (?:\w|[^\0-\x7f\s])++ )
      | "(?P<quoted> (?:[^"\\]++|\\(?s:.))*+ )"
    """,
    re.VERBOSE,
)
_ANGLE = re.compile("[<>]")
_KEYWORDS = frozenset({"strict", "graph", "digraph", "subgraph", "node", "edge"})
_NAME, _END = "a name", "the end of the file"


class _Token(NamedTuple):
    kind: str
    """A sign, a keyword, _NAME or _END."""
    text: str
    offset: int


@dataclass
class DotGraph:
    is_directed: bool = True
    nodes: dict[str, Properties] = field(default_factory=dict)
    """In order of first mention."""
    edges: list[tuple[str, str]] = field(default_factory=list)


def parse_dot(text: str) -> DotGraph:
    return _Parser(text).read()


def _error(text: str, offset: int, problem: str) -> InputError:
    line = text.count("\n", 0, offset) + 1
    return InputError(f"line {line}: {problem}")


def _tokens(text: str) -> Iterator[_Token]:
    offset = 0
    while offset < len(text):
        match = _TOKEN.match(text, offset)
        if match is None:
            if text.startswith(('"', "/*"), offset):
                raise _error(text, offset, "a quotation or a comment is never closed")
            raise _error(text, offset, f"{text[offset]!r} may appear only inside double quotes")
        found, end = match[0], match.end()
        if match.lastgroup == "quoted":
            yield _Token(_NAME, match["quoted"].replace("\\\n", "").replace('\\"', '"'), offset)
        elif match.lastgroup == "word":
            if "“" in found or "”" in found:
                raise _error(text, offset, 'DOT needs straight quotation marks ("), not curly ones')
            yield _Token(found.lower() if found.lower() in _KEYWORDS else _NAME, found, offset)
        elif found == "<":
            end = _end_of_html(text, offset)
            words = re.sub("<[^<>]*>", " ", text[offset + 1 : end - 1]).split()
            yield _Token(_NAME, " ".join(words), offset)
        elif match.lastgroup == "sign":
            yield _Token(found, found, offset)
        offset = end
    yield _Token(_END, "", len(text.rstrip()))


def _end_of_html(text: str, start: int) -> int:
    depth = 0
    for angle in _ANGLE.finditer(text, start):
        depth += 1 if angle[0] == "<" else -1
        if not depth:
            return angle.end()
    raise _error(text, start, "a '<' is never closed")


class _Parser:
    """Recurses on the nesting of subgraphs, which is limited."""

    def __init__(self, text: str) -> None:
        self._text, self._rest = text, _tokens(text)
        self._next = next(self._rest)
        self._graph = DotGraph()
        self._subgraphs: dict[str, dict[str, None]] = {}

    def read(self) -> DotGraph:
        self._skip("strict")
        if self._skip("graph"):
            return DotGraph(is_directed=False)
        self._take("digraph")
        if self._next.kind == _NAME:
            self._name()
        self._block({}, {}, nesting=0)
        self._skip(";")
        self._take(_END)
        return self._graph

    def _skip(self, kind: str) -> bool:
        is_next = self._next.kind == kind
        if is_next:
            self._next = next(self._rest, self._next)
        return is_next

    def _take(self, kind: str) -> str:
        token = self._next
        if not self._skip(kind):
            expected = kind if kind in (_NAME, _END) else repr(kind)
            found = _END if token.kind == _END else repr(token.text[:40])
            raise self._refusal(f"expected {expected}, and found {found}")
        return token.text

    def _refusal(self, problem: str) -> InputError:
        return _error(self._text, self._next.offset, problem)

    def _name(self) -> str:
        parts = [self._take(_NAME)]
        while self._skip("+"):
            parts.append(self._take(_NAME))
        return "".join(parts)

    def _block(self, members: dict[str, None], defaults: Properties, nesting: int) -> None:
        """Defaults apply to the nodes that are first mentioned after them, inside this block."""
        if nesting > MAX_NESTING:
            raise self._refusal(f"subgraphs are nested more than {MAX_NESTING} levels deep")
        self._take("{")
        while self._next.kind not in ("}", _END):
            if self._skip("node"):
                defaults = defaults | self._properties()
            elif self._skip("edge") or self._skip("graph"):
                self._properties()
            elif not self._skip(";"):
                members.update(dict.fromkeys(self._statement(defaults, nesting)))
        self._take("}")

    def _statement(self, defaults: Properties, nesting: int) -> list[str]:
        """Nodes, a subgraph, a chain of edges or a setting. Returns the nodes that it mentions."""
        is_subgraph = self._next.kind != _NAME
        mentioned = sources = self._operand(defaults, nesting)
        is_chain = self._next.kind == "->"
        while self._skip("->"):
            targets = self._operand(defaults, nesting)
            if len(self._graph.edges) + len(sources) * len(targets) > MAX_EDGES:
                raise self._refusal(f"there are more than {MAX_EDGES:,} edges")
            self._graph.edges += product(sources, targets)
            mentioned += targets
            sources = targets
        if self._next.kind == "--":
            raise self._refusal("an edge of a digraph is written '->', not '--'")
        properties = self._properties()
        for name in () if is_chain or is_subgraph else mentioned:
            self._graph.nodes[name].update(properties)
        return mentioned

    def _operand(self, defaults: Properties, nesting: int) -> list[str]:
        if self._skip("subgraph") or self._next.kind == "{":
            is_named = self._next.kind == _NAME
            members = self._subgraphs.setdefault(self._name(), {}) if is_named else {}
            self._block(members, defaults, nesting + 1)
            return list(members)
        names: list[str] = []
        while not names or self._skip(","):
            name = self._name()
            if self._skip("="):  # A setting of the graph, such as rankdir=LR.
                self._name()
                break
            while self._skip(":"):  # A port only says where on the node to draw the edge.
                self._name()
            self._graph.nodes.setdefault(name, dict(defaults))
            names.append(name)
        return names

    def _properties(self) -> Properties:
        found = {}
        while self._skip("["):
            while not self._skip("]"):
                key = self._name()
                self._take("=")
                found[key] = self._name()
                if not self._skip(","):
                    self._skip(";")
        return found
