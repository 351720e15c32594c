"""Whether two small graphs are the same nodes, wired alike, whatever their tensors are called."""

from collections.abc import Hashable

from graphwright.core.model import Model
from graphwright.core.tensor import Tensor


def have_same_structure(first: Model, second: Model) -> bool:
    numbers: dict[Hashable, int] = {}
    return _structure(first, numbers) == _structure(second, numbers)


def _structure(model: Model, numbers: dict[Hashable, int]) -> tuple[list[int | None], int]:
    """Value numbering: tensors get one number if one operator makes them from the same numbers."""

    def number(form: Hashable) -> int:
        return numbers.setdefault(form, len(numbers))

    known = {port.name: number(port.name) for port in model.graph.inputs}
    known.update({name: number(_form(tensor)) for name, tensor in model.constants.items()})
    computing = [node for node in model.graph.nodes if node.op != "Constant"]
    for node in computing:
        settings = frozenset((key, _form(value)) for key, value in node.attributes.items())
        form = node.op, settings, tuple(map(known.get, node.inputs))
        known.update({name: number((form, index)) for index, name in enumerate(node.outputs)})
    return [known.get(port.name) for port in model.graph.outputs], len(model.graph.nodes)


def _form(value: Hashable) -> Hashable:
    if isinstance(value, Tensor):
        return value.dtype, value.shape, tuple(value.numpy().ravel().tolist())
    return value
