"""Draws the many tensors that enter or leave a folded box as few."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from graphwright.views.canvas.boxes import Box, Wire
from graphwright.views.canvas.labels import TITLE_LIMIT
from graphwright.views.text import visible

_MOST_PORTS = 3


def bundle(
    boxes: Sequence[Box], wires: Sequence[Wire], rank: Callable[[str], tuple[bool, int]]
) -> tuple[list[Box], list[Wire], list[int]]:
    """Also gives each box's new index. Of merged tensors, the lowest in `rank` stands for all."""
    kept_as = list(range(len(boxes)))
    for ports in _alike_ports(boxes, wires):
        if len(ports) > _MOST_PORTS:
            first, names = boxes[ports[0]], [boxes[port].name for port in ports]
            stems = set(map(_stem, names))
            title = f"{stems.pop()}…" if len(stems) == 1 else f"{first.kind}s"
            first.title = visible(title, TITLE_LIMIT)
            first.aside = f"× {len(ports):,}"
            first.tensors = tuple(names)
            for port in ports:
                kept_as[port] = ports[0]
    index = {box: number for number, box in enumerate(sorted(set(kept_as)))}
    moved = [index[box] for box in kept_as]
    kept = [boxes[box] for box in index]
    together = defaultdict[object, list[Wire]](list)
    for wire in wires:
        wire.source = moved[wire.source]
        wire.targets = list(dict.fromkeys(moved[target] for target in wire.targets))
        is_bundled = kept[wire.source].is_folded or kept[wire.source].tensors
        together[(wire.source, *wire.targets) if is_bundled else wire.tensor].append(wire)
    merged = [_merged(alike, rank) for alike in together.values()]
    return kept, sorted(merged, key=lambda wire: wire.source), moved


def _alike_ports(boxes: Sequence[Box], wires: Sequence[Wire]) -> Iterable[list[int]]:
    """Inputs that only the same folded box reads, and outputs that the same folded box makes.

    Those whose names start alike go together, as the tensors of a cache do.
    """
    alike = defaultdict[tuple[str, int, str], list[int]](list)
    for wire in wires:
        source, first = boxes[wire.source], wire.targets[0]
        if source.kind == "input" and len(wire.targets) == 1 and boxes[first].is_folded:
            alike["input", first, _stem(source.name)].append(wire.source)
        if source.is_folded:
            outputs = (target for target in wire.targets if boxes[target].kind == "output")
            alike["output", wire.source, _stem(wire.tensor)].extend(outputs)
    rest = defaultdict[object, list[int]](list)
    for (kind, box, _), ports in alike.items():
        if len(ports) > _MOST_PORTS:
            yield ports
        else:
            rest[kind, box] += ports
    yield from map(sorted, rest.values())


def _stem(name: str) -> str:
    """What comes before the first digit."""
    return re.split(r"[._]?\d", name, maxsplit=1)[0]


def _merged(wires: Sequence[Wire], rank: Callable[[str], tuple[bool, int]]) -> Wire:
    main = min(wires, key=lambda wire: (wire.is_light, rank(wire.tensor)))
    main.others = tuple(wire.tensor for wire in wires if wire is not main)
    return main
