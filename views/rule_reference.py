"""The rule reference, made from the rules themselves. `make docs` writes it."""

import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from graphwright.passes.rewrite.rule import RuleInfo
from graphwright.passes.rules.catalogue import BUILT_IN

_INTRODUCTION = """\
# Rule reference

Generated from the rules by `make docs`. [Optimizing](optimize.md) explains sets, priorities and
classes. `graphwright rules NAME` prints one rule, with the inputs and constants of its example.
"""


def rule_reference() -> str:
    return "\n".join(_sections())


def _sections() -> Iterator[str]:
    yield _INTRODUCTION
    for name, members in groupby(BUILT_IN, key=lambda rule: rule.set):
        yield f"## Set `{name}`\n"
        yield from map(_entry, members)


def _entry(rule: RuleInfo) -> str:
    facts = f"Class {rule.accuracy}, priority {rule.priority.name.lower()}."
    if not rule.is_default:
        facts += f" Off by default: {rule.off_because or 'it changes values'}."
    before, after = ("\n".join(rule.example.lines(side)) for side in ("before", "after"))
    example = f"```text\n{before}\n\n# becomes\n{after}\n```\n" if before != after else ""
    return f"### {rule.name}\n\n{rule.explanation}\n\n{facts}\n\n{example}".rstrip() + "\n"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(rule_reference(), encoding="utf-8")
