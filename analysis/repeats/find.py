"""Finds a model's repeated blocks, and the blocks within them."""

from collections import deque

from graphwright.analysis.repeats.blocks import Block, Copy, Repeats
from graphwright.analysis.repeats.flow import Flow, sources_in
from graphwright.analysis.repeats.names import name_copies
from graphwright.analysis.repeats.search import Search
from graphwright.core.collector import collection_paused
from graphwright.core.dag import Dag
from graphwright.core.model import Model
from graphwright.core.steps import Recorder

_FEWEST_NODES = 6


def find_repeats(model: Model, steps: Recorder = None) -> Repeats:
    """In the main graph, every body and every function."""
    blocks: list[Block] = []
    with collection_paused():
        for graph_id in model.graphs:
            _add_blocks(blocks, model, Dag.of(model, graph_id), steps)
    return Repeats(tuple(blocks))


def repeats_in(model: Model, dag: Dag) -> Repeats:
    """In one graph, for a caller who has its DAG already."""
    blocks: list[Block] = []
    with collection_paused():
        _add_blocks(blocks, model, dag, None)
    return Repeats(tuple(blocks))


def _add_blocks(blocks: list[Block], model: Model, dag: Dag, steps: Recorder) -> None:
    """Only the first copy of a block is searched: what lies within it lies within all."""
    sources = sources_in(model, dag)
    regions = deque[tuple[int | None, tuple[Copy, ...]]]([(None, (tuple(sources),))])
    while regions:
        within, outer = regions.popleft()
        if len(outer[0]) < _FEWEST_NODES:
            continue
        flow = Flow(model, sources, outer[0], dag.variable)
        position = {node: index for index, node in enumerate(outer[0])}
        for found in Search(flow, steps).blocks():
            copies, extras = (
                tuple(tuple(host[position[n]] for n in part) for host in outer for part in parts)
                for parts in found
            )
            label, names = name_copies(model, copies)
            regions.append((len(blocks), copies))
            blocks.append(Block(label, copies, names, extras, within))
