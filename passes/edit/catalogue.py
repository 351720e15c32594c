"""The list of edits. A line here gives one its flag, its place in a recipe and its help."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from graphwright.core.io.load import SAMPLE_PREFIX
from graphwright.passes.edit import changes, dynamic, joining, ports, processing, retyping
from graphwright.passes.edit.definitions import Definition
from graphwright.passes.edit.surgery import is_array_file
from graphwright.passes.options import ListedFlag, split_item


@dataclass(frozen=True)
class EditKind:
    apply: Callable[..., Definition]
    """Takes an editor, and the text after the flag."""
    flag: ListedFlag


def _kind(
    apply: Callable[..., Definition],
    form: str,
    help: str,
    reads: Callable[[str], bool] | None = None,
) -> EditKind:
    return EditKind(apply, ListedFlag(form, help, reads))


def _is_model_file(text: str) -> bool:
    return not text.startswith(SAMPLE_PREFIX)


KINDS = {
    "dynamic": _kind(
        dynamic.make_dynamic,
        "INPUT:AXIS=NAME",
        "Make a fixed axis dynamic. INPUT may be several, or *.",
    ),
    "resize": _kind(dynamic.resize_batch, "INPUT:AXIS=N", "Give a fixed batch another size."),
    "rename": _kind(ports.rename, "OLD=NEW", "Rename an input, output, tensor or axis."),
    "reorder": _kind(ports.reorder, "NAME,NAME,…", "Put these inputs or outputs first."),
    "expose": _kind(ports.expose, "TENSOR", "Make an inner tensor an output too."),
    "drop-output": _kind(ports.drop_output, "OUTPUT", "Remove an output, and what only it needs."),
    "freeze": _kind(
        ports.freeze,
        "INPUT=VALUE",
        "Make an input a constant: a number, a list or an .npy file.",
        is_array_file,
    ),
    "metadata": _kind(ports.set_model_metadata, "KEY=VALUE", "Set an entry of the metadata."),
    "input-type": _kind(processing.set_input_type, "INPUT=TYPE", "Take an input in another type."),
    "output-type": _kind(
        processing.set_output_type, "OUTPUT=TYPE", "Give an output in another type."
    ),
    "retype": _kind(retyping.retype, "OLD=NEW", "Throughout: float16=float, or int64=int32."),
    "channels-last": _kind(
        processing.channels_last, "NAME", "Move the channels of an input or output last."
    ),
    "scale": _kind(processing.scale, "INPUT=FACTOR", "Multiply an input first, as by 1/255."),
    "normalize": _kind(
        processing.normalize,
        "INPUT=MEAN:STD",
        "Normalize an input first, by channel or as imagenet.",
    ),
    "softmax": _kind(processing.append_softmax, "OUTPUT[:AXIS]", "End an output with a Softmax."),
    "argmax": _kind(processing.append_argmax, "OUTPUT[:AXIS]", "End an output with an ArgMax."),
    "join": _kind(
        joining.join,
        "[OUTPUT:INPUT,…=]MODEL",
        "Feed outputs to the inputs of another model.",
        _is_model_file,
    ),
    "bypass": _kind(changes.bypass, "NODE,…", "Hand a node's input on in place of its output."),
    "delete": _kind(changes.delete, "NODE,…", "Remove nodes, and all that depends on them."),
    "attribute": _kind(changes.set_attribute, "NODE:NAME=VALUE", "Set an attribute of a node."),
    "weight": _kind(
        changes.replace_weight,
        "WEIGHT=VALUE",
        "Replace a weight: by an .npy file, a list or a number.",
        is_array_file,
    ),
    "rewire": _kind(changes.rewire, "NODE:INDEX=TENSOR", "Let a node read another tensor."),
    "replace": _kind(changes.replace_nodes, "NODE,…=TEXT", "Replace nodes by lines of ONNX text."),
}
CHANGING = frozenset({"bypass", "delete", "attribute", "weight", "rewire", "replace"})
"""The edits that change the meaning on purpose."""

Request = tuple[str, ...]
"""A kind of edit, and then its texts. Only the axes that become one have more than one text."""


def requests_in(edits: Sequence[str]) -> list[Request]:
    """Axes that get the same name or size in a row of such edits are followed together."""
    requests: list[Request] = []
    row: dict[tuple[str, str], int] = {}
    for kind, text in map(split_item, edits):
        if kind not in ("dynamic", "resize"):
            row = {}
        elif (place := row.setdefault((kind, dynamic.new_size(text)), len(requests))) < len(
            requests
        ):
            requests[place] += (text,)
            continue
        requests.append((kind, text))
    return requests


def spelt(request: Request) -> str:
    kind, *texts = request
    return " ".join(f"--{kind} {text}" for text in texts)
