"""A variant is a rule's example with a few edits, which are separated by " | ".

old -> new            replaces text in the inputs, the constants and the nodes
with float k = {1}    adds a constant
given float[2] k      adds an input
then z = Abs(t)       adds nodes
export t              adds an output
opset 13              sets the opset
"""

from dataclasses import replace

import pytest

from graphwright.passes.rules.catalogue import BUILT_IN

RULES = {rule.name: rule for rule in BUILT_IN}
_ADDITIONS = {"with": "constants", "given": "inputs", "export": "outputs", "then": "before"}


def each_variant(table):
    """`table` has, for each rule's name, its variants on separate lines."""
    return pytest.mark.parametrize(
        ("rule", "example"),
        [
            pytest.param(RULES[name], _edited(RULES[name].example, line), id=f"{name}: {line}")
            for name, lines in table.items()
            for line in map(str.strip, lines.strip().splitlines())
        ],
    )


def _edited(example, edits):
    for edit in edits.split(" | "):
        word, _, rest = edit.partition(" ")
        if " -> " in edit:
            example = _replaced(example, *edit.split(" -> "))
        elif word == "opset":
            example = replace(example, opset=int(rest))
        else:
            part = _ADDITIONS[word]
            items = filter(None, [getattr(example, part), rest])
            example = replace(example, **{part: ("\n" if word == "then" else ", ").join(items)})
    return example


def _replaced(example, old, new):
    texts = {part: getattr(example, part) for part in ("inputs", "constants", "before")}
    assert any(old in text for text in texts.values()), f"{old!r} is not in {texts}"
    return replace(example, **{part: text.replace(old, new) for part, text in texts.items()})
