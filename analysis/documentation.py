"""What the ONNX specification says about a node's operator."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from textwrap import dedent

from onnx import defs

from graphwright.core.model import Model, Node
from graphwright.core.operators import published_schema


@dataclass(frozen=True)
class Documentation:
    """All of it comes from the onnx package, and none from the model."""

    since_opset: int
    markdown: str
    input_roles: tuple[str, ...]
    """What the specification calls each of this node's inputs, such as "W"."""
    output_roles: tuple[str, ...]
    parameters: Mapping[str, str]
    """The meaning of each input, attribute and output."""


def documentation_of(model: Model, node: Node) -> Documentation | None:
    """None for an operator that is not part of ONNX."""
    opset = model.opsets_of(node.graph).get(node.domain)
    schema = published_schema(node.op_type, opset, node.domain) if opset else None
    if schema is None or schema.deprecated:
        return None
    parts = {part.name: part.description for part in (*schema.inputs, *schema.outputs)}
    parts |= {name: attribute.description for name, attribute in schema.attributes.items()}
    return Documentation(
        schema.since_version,
        _without_links(dedent(schema.doc or "").strip()),
        _roles(schema.inputs, len(node.inputs)),
        _roles(schema.outputs, len(node.outputs)),
        {name: _without_links(" ".join(text.split())) for name, text in parts.items()},
    )


def _roles(formals: Sequence[defs.OpSchema.FormalParameter], count: int) -> tuple[str, ...]:
    """The last one repeats, as the inputs of Concat do."""
    names = [formal.name for formal in formals] or [""]
    return tuple(names[min(index, len(names) - 1)] for index in range(count))


def _without_links(markdown: str) -> str:
    """Links to neighbouring pages of the specification would lead nowhere from here."""
    return re.sub(r"!?\[([^]]+)\]\([^)]*\.(?:md|png)[^)]*\)", r"\1", markdown)
