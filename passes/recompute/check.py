"""Judges a recomputed model against its original, from the two graphs alone."""

from collections import Counter
from collections.abc import Iterator, Mapping

from graphwright.analysis.violations import Violation
from graphwright.core.model import Model, Node, NodeId
from graphwright.core.order import reads
from graphwright.core.units import format_bytes
from graphwright.passes.recompute.problem import Problem, Schedule
from graphwright.passes.recompute.storage import IN_PLACE, VIEWS, nodes_with_effects


def check_recomputed(
    original: Model,
    result: Model,
    originals: Mapping[NodeId, NodeId],
    sizes: Mapping[str, int],
    peak: int,
) -> Iterator[Violation]:
    """Undoing the copies gives the original nodes back, and a fresh sweep gives the peak."""
    meaning = {name: name for graph in original.graphs.values() for name in graph.defined_names()}
    for copy, source in originals.items():
        meaning.update(
            zip(result.nodes[copy].outputs, original.nodes[source].outputs, strict=False)
        )
    faults = [*_check_order(result), *_check_nodes(original, result, originals, meaning)]
    yield from faults
    if not faults:
        found = _peak_of(result, {name: sizes.get(meant, 0) for name, meant in meaning.items()})
        if found != peak:
            yield Violation("the peak", f"is {found} bytes, not {peak}")


def _check_order(model: Model) -> Iterator[Violation]:
    graph = model.graph
    known = {*graph.initializers, *graph.sparse_initializers, *(p.name for p in graph.inputs)}
    for node in graph.nodes:
        for name in set(reads(node, model.graphs)) - known:
            yield Violation(node.id, f"reads {name!r} before it exists")
        for name in known.intersection(node.outputs):
            yield Violation(node.id, f"writes {name!r}, which exists already")
        known.update(filter(None, node.outputs))


def _check_nodes(
    original: Model, result: Model, originals: Mapping[NodeId, NodeId], meaning: Mapping[str, str]
) -> Iterator[Violation]:
    def essence(node: Node) -> tuple[object, ...]:
        names = [[meaning.get(n, n) for n in listed] for listed in (node.inputs, node.outputs)]
        return node.op, node.attributes, names

    if (result.graph.inputs, result.graph.outputs) != (
        original.graph.inputs,
        original.graph.outputs,
    ):
        yield Violation("the interface", "has changed")
    for node_id in original.nodes.keys() - result.nodes.keys():
        yield Violation(node_id, "is missing")
    for node in result.nodes.values():
        source = original.nodes.get(originals.get(node.id, node.id))
        if source is None or essence(source) != essence(node):
            yield Violation(node.id, "does not compute what its original does")
    effects = {node.id for node in nodes_with_effects(original)}
    for copy, source_id in originals.items():
        if source_id in effects:
            yield Violation(copy, "repeats a random, stateful or unknown node")
    before, after = ([n.id for n in m.graph.nodes if n.id in effects] for m in (original, result))
    if before != after:
        yield Violation("the nodes with effects", "have changed their order")


def _peak_of(model: Model, sizes: Mapping[str, int]) -> int:
    nodes, outputs = model.graph.nodes, {port.name for port in model.graph.outputs}
    storage: dict[str, str] = {}
    last_use: dict[str, int] = {}
    for time, node in enumerate(nodes):
        for name in filter(None, node.outputs):
            is_view = node.op in VIEWS and name not in outputs
            storage[name] = storage.get(node.input(0), "") if is_view else name
        for name in (*reads(node, model.graphs), *node.outputs):
            last_use[storage.get(name, "")] = time
    last_use.update(dict.fromkeys(outputs, len(nodes)))
    live: dict[str, int] = {}
    load = peak = 0
    for time, node in enumerate(nodes):
        source = storage.get(node.input(0), "")
        takes_over = node.op in IN_PLACE and node.output not in outputs and source in live
        if takes_over and last_use[source] == time and live[source] == sizes[node.output]:
            load -= live.pop(source)
        for name in node.outputs:
            if name and storage[name] == name:
                live[name] = sizes[name]
                load += sizes[name]
        peak = max(peak, load)
        for name in (*reads(node, model.graphs), *node.outputs):
            if last_use[storage.get(name, "")] == time:
                load -= live.pop(storage.get(name, ""), 0)
    return peak


def check_schedule(problem: Problem, schedule: Schedule, budget: int) -> Iterator[Violation]:
    """For a schedule made by hand too: it runs every task, in a possible order, within budget."""
    runs = Counter(schedule)
    for index, task in enumerate(problem.tasks):
        if not runs[index]:
            yield Violation(task.node, "never runs")
        elif task.pinned and runs[index] > 1:
            yield Violation(task.node, "may run only once")
    lives: list[list[int]] = []  # The buffer, and the first and last step of one version of it.
    latest: dict[int, list[int]] = {}
    for time, task in enumerate(problem.tasks[index] for index in schedule):
        for buffer in task.reads:
            if buffer in latest:
                latest[buffer][2] = time - 1 if buffer == task.overwrites else time
            else:
                yield Violation(task.node, f"reads {problem.names[buffer]} before it exists")
        for buffer in task.writes:
            latest[buffer] = [buffer, time, time]
            lives.append(latest[buffer])
    change: Counter[int] = Counter()
    for buffer, first, last in lives:
        change[first] += problem.sizes[buffer]
        change[len(schedule) if buffer in problem.outputs else last + 1] -= problem.sizes[buffer]
    load = 0
    for time, index in enumerate(schedule):
        load += change[time]
        if load > budget:
            needed, excess = format_bytes(load), format_bytes(load - budget)
            yield Violation(
                problem.tasks[index].node, f"needs {needed}, which is {excess} over the budget"
            )
