"""The fewest regions that an accelerator's nodes fit into, in one pass.

The CPU and the device take turns, starting with the CPU: even stages are the CPU's and odd ones
the device's. A node runs in the first stage of its own side that is no earlier than any of its
producers. Each odd stage is one region, connected or not.

Tracing the last region back through the producers that held it up gives a path that leaves the
device once between every two regions. No region can span such a gap, so no fewer will do.
"""

from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from graphwright.analysis.partition.scope import Group, Label
from graphwright.core.dag import Dag
from graphwright.core.model import NodeId
from graphwright.core.steps import Recorder, Step


@dataclass(frozen=True)
class Regions:
    groups: tuple[Group, ...]
    """In running order."""
    proof: tuple[NodeId, ...]
    """A path with one run of the device's nodes for each region."""


def find_regions(
    dag: Dag, rejected: Container[NodeId], steps: Recorder = None, label: Label = "node {}".format
) -> Regions:
    stage: dict[NodeId, int] = {}
    held_up_by: dict[NodeId, NodeId | None] = {}
    for node in dag.order:
        latest = held_up_by[node] = max(dag.predecessors[node], key=stage.__getitem__, default=None)
        earliest = 0 if latest is None else stage[latest]
        is_on_device = node not in rejected
        is_device_stage = earliest % 2 == 1
        stage[node] = earliest if is_device_stage == is_on_device else earliest + 1
        if steps is not None:
            steps.append(_placing(node, latest, stage, label))
    proof = _trace_back(stage, held_up_by)
    _delay_weight_work(dag, stage, steps, label)

    members: dict[int, list[NodeId]] = {}
    for node in dag.order:
        if node not in rejected:
            members.setdefault(stage[node], []).append(node)
    return Regions(tuple(tuple(members[number]) for number in sorted(members)), proof)


def _trace_back(
    stage: Mapping[NodeId, int], held_up_by: Mapping[NodeId, NodeId | None]
) -> tuple[NodeId, ...]:
    """From the last node of the first region to the first node of the last."""
    path: list[NodeId] = []
    node = max((node for node in stage if stage[node] % 2), key=stage.__getitem__, default=None)
    while node is not None:
        path.append(node)
        node = held_up_by[node] if stage[node] > 1 else None
    return tuple(reversed(path))


def _delay_weight_work(dag: Dag, stage: dict[NodeId, int], steps: Recorder, label: Label) -> None:
    """A node that depends on no input moves down to its first reader, to keep weights local."""
    fixed = [node for node in dag.order if dag.variable.isdisjoint(dag.reads[node])]
    for node in reversed(fixed):
        needed_at = min((stage[reader] for reader in dag.successors[node]), default=stage[node])
        delay = (needed_at - stage[node]) // 2 * 2
        stage[node] += delay
        if steps is not None and delay and stage[node] % 2:
            region = stage[node] // 2
            sentence = f"{label(node)} depends on no input, so it waits until region {region}."
            steps.append(Step("delay", sentence, (node,), state={"group": region}))


def _placing(
    node: NodeId, latest: NodeId | None, stage: Mapping[NodeId, int], label: Label
) -> Step:
    region, is_on_device = divmod(stage[node], 2)
    if not is_on_device:
        action = "reject"
        predicate = f"stays on the CPU, so what reads it can run in region {region} at the earliest"
    elif latest is None:
        action, predicate = "enter", "waits for no node, so it runs in region 0"
    elif stage[latest] == stage[node]:
        action, predicate = "join", f"joins {label(latest)} in region {region}"
    else:
        action = "enter"
        predicate = f"waits for {label(latest)} on the CPU, so it runs in region {region}"
    nodes = (node,) if latest is None else (node, latest)
    state = {"group": region if is_on_device else None, "stage": stage[node]}
    return Step(action, f"{label(node)} {predicate}.", nodes, state=state)


def count_regions(
    dag: Dag, rejected: Collection[NodeId], admissions: Sequence[Collection[NodeId]]
) -> list[int]:
    """How many regions there would be if each set of rejected nodes, alone, were admitted.

    This is the same pass, run for all the sets at once: a stage is a vector with an entry for each.
    """
    admitted_in: dict[NodeId, list[int]] = {}
    for index, nodes in enumerate(admissions):
        for node in nodes:
            admitted_in.setdefault(node, []).append(index)
    start = np.zeros(len(admissions), np.int32)
    last = start.copy()
    waiting: dict[NodeId, np.typing.NDArray[np.int32]] = {}
    for node in dag.order:
        earliest = waiting.pop(node, start)
        stage = earliest | 1
        if node in rejected:
            on_device, stage = stage, earliest + (earliest & 1)
            for index in admitted_in.get(node, ()):
                stage[index] = on_device[index]
        for reader in dag.successors[node]:
            waiting[reader] = np.maximum(waiting[reader], stage) if reader in waiting else stage
        if not dag.successors[node]:
            last = np.maximum(last, stage)
    return [(int(stage) + 1) // 2 for stage in last]
