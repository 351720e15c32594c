"""A rule: a function that proposes, with its explanation and an example that is its test."""

import inspect
import re
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from enum import IntEnum
from pathlib import Path
from typing import Any, Literal, get_args

from graphwright.core.errors import InputError, one_line, unknown_name
from graphwright.core.io.load import parse_text
from graphwright.core.model import Model, Node
from graphwright.core.operators import standard_operators
from graphwright.core.targets import Target, load_target
from graphwright.passes.rewrite.proposal import Decline, Proposal

CUSTOM_SET = "custom"
PREPARATION_SET = "preparation"
"""Steps that no option leaves out."""
MALFORMED = "the nodes here do not fit together"

_FROM_BAD_NODES = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)

ANY_NODE = "*"
"""As a root: offer the rule every standard node."""
UNKNOWN_NODE = "?"
"""As a root: offer it the other nodes, such as custom operators and calls of functions."""
WHOLE_MODEL = ""
"""As a root: call the rule once a round, with the graph alone."""

Accuracy = Literal["exact", "rounding", "approximate"]
"""Exact rules keep every value. Rounding-level ones reorder floating-point arithmetic.
Approximate ones compute another function, and are off unless enabled."""


class Priority(IntEnum):
    """A level runs only while all earlier levels have nothing left to do."""

    FRONT = 0
    HIGH = 1
    MIDDLE = 2
    LOW = 3
    FINAL = 4


@dataclass(frozen=True, kw_only=True)
class Example:
    """Two graphs in ONNX text, as bare lists of nodes. The rule turns one into the other."""

    inputs: str
    before: str
    after: str
    outputs: str = "y"
    """Names with or without a type."""
    constants: str = ""
    """Initializers that either graph may read, as in `float two = {2}`."""
    opset: int = 18
    functions: str = ""
    """Local functions in the domain "local"."""
    target_lacks: str = ""
    """An operator, for a rule that needs a target without it."""
    preset: str = ""
    """The target, for a rule that runs only for some."""

    @property
    def target(self) -> Target | None:
        if self.preset:
            return load_target(self.preset)
        lacking = frozenset([self.target_lacks])
        return Target("the target", lacking, lists_unsupported=True) if self.target_lacks else None

    def lines(self, side: str) -> list[str]:
        """A node on each line."""
        return re.split(r"\s{2,}|\n", (self.before if side == "before" else self.after).strip())

    def model(self, side: Literal["before", "after"] = "before") -> Model:
        nodes = self.before if side == "before" else self.after
        local = ', "local" : 1' if self.functions else ""
        vendor = ', "com.microsoft" : 1' if "com.microsoft." in nodes else ""
        constants = f"<{self.constants}>" if self.constants else ""
        return parse_text(
            f'<ir_version: 10, opset_import: ["" : {self.opset}{local}{vendor}]>\n'
            f"example ({self.inputs}) => ({self.outputs}) {constants} {{\n{nodes}\n}}\n"
            + self.functions,
            "example",
        )


@dataclass(frozen=True, eq=False)
class RuleInfo:
    """What a rule says of itself, as plain data."""

    name: str
    explanation: str
    """A one-line summary, a blank line, and why the rewrite is right."""
    example: Example
    priority: Priority = Priority.HIGH
    accuracy: Accuracy = "exact"
    set: str = CUSTOM_SET
    off_because: str = ""
    """Why the rule runs only when it is enabled; empty if it runs by default."""

    @property
    def summary(self) -> str:
        return " ".join(self.explanation.partition("\n\n")[0].split())

    @property
    def is_default(self) -> bool:
        return not self.off_because and self.accuracy != "approximate"

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "set": self.set,
            "priority": self.priority.name.lower(),
            "accuracy": self.accuracy,
            "default": self.is_default,
            "explanation": self.explanation,
            "example": {side: self.example.lines(side) for side in ("before", "after")},
        }


@dataclass(frozen=True, eq=False, kw_only=True)
class Rule(RuleInfo):
    roots: frozenset[str]
    propose: Callable[..., Proposal] = field(repr=False)
    woken_by: str = ""
    """If set, the rule only reports near misses, which enabling this name would unlock."""

    @property
    def info(self) -> RuleInfo:
        """The rule without its code, which another process may not be able to import."""
        return RuleInfo(*(getattr(self, part.name) for part in fields(RuleInfo)))

    def takes_unknown(self, node: Node) -> bool:
        """Nodes outside the standard go only to rules that ask for them."""
        return UNKNOWN_NODE in self.roots or (not node.is_standard and node.op in self.roots)

    def failure(self, error: Exception) -> Decline:
        """A user's rule that raises stops the run. Ours do only on nodes that could never run."""
        if self.set != CUSTOM_SET:
            if not isinstance(error, _FROM_BAD_NODES):
                raise error
            return Decline(f"{MALFORMED}: {one_line(error)}")
        file = self.propose.__code__.co_filename
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        where = f" at line {lines[-1]} of {Path(file).name}" if lines else ""
        cause = f"{type(error).__name__}: {one_line(error)}"
        raise InputError(f"the rule {self.name} failed{where}: {cause}") from error


def rule(
    *,
    root: str | Iterable[str],
    example: Example,
    priority: Priority = Priority.HIGH,
    accuracy: Accuracy = "exact",
    off_because: str = "",
) -> Callable[[Callable[..., Proposal]], Rule]:
    """Turn `function(node, graph)` into a rule that is offered each node of the root operators.

    The function's name becomes the rule's, with hyphens, and its docstring the explanation.
    """
    roots = frozenset([root] if isinstance(root, str) else root)
    for name in roots - {ANY_NODE, UNKNOWN_NODE, WHOLE_MODEL} - standard_operators():
        if "::" not in name:
            raise unknown_name("operator", name, standard_operators())
    if accuracy not in get_args(Accuracy):
        raise unknown_name("accuracy", accuracy, get_args(Accuracy))

    def declare(function: Callable[..., Proposal]) -> Rule:
        name = function.__name__.replace("_", "-")
        if not function.__doc__:
            raise InputError(f"the rule {name} needs a docstring, which is its explanation")
        explanation = inspect.cleandoc(function.__doc__)
        return Rule(
            name,
            explanation,
            example,
            priority,
            accuracy,
            off_because=off_because,
            roots=roots,
            propose=function,
        )

    return declare
