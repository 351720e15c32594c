"""Who holds the live bytes. A tensor and its counterparts in repeated blocks count as one."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from graphwright.analysis.memory.plan import Buffer, MemoryPlan
from graphwright.analysis.repeats.blocks import Repeats


@dataclass(frozen=True)
class Holder:
    """The buffers that one node makes, or the same node in each copy of a block."""

    buffers: tuple[Buffer, ...]
    """Over the whole run."""
    tensors: tuple[str, ...]
    """What they hold at the moment that was asked about, or the outputs that they come to hold."""
    size: int
    last: int
    """The last moment at which one of those tensors is needed."""
    is_output: bool
    """Whether they are kept to the end, as outputs of the model."""


def find_holders(plan: MemoryPlan, repeats: Repeats, moment: int) -> list[Holder]:
    """Largest first. Their sizes add up to the bytes that are live at that moment."""
    alike = defaultdict[Hashable, list[Buffer]](list)
    for buffer in plan.buffers:
        node = plan.dag.producer[buffer.tensors[0]]
        places = repeats.places_of(node)
        alike[(places[0].block, places[0].position) if places else node].append(buffer)
    holders, outputs = [], set(plan.dag.outputs)
    for buffers in alike.values():
        if live := [buffer for buffer in buffers if buffer.first <= moment <= buffer.last]:
            returned = [next((n for n in b.tensors if n in outputs), None) for b in live]
            names = (
                output or plan.tensor_at(buffer, moment)
                for output, buffer in zip(returned, live, strict=True)
            )
            size, last = sum(b.size for b in live), max(b.last for b in live)
            tensors = tuple(dict.fromkeys(names))
            holders.append(Holder(tuple(buffers), tensors, size, last, all(returned)))
    return sorted(holders, key=lambda holder: -holder.size)
