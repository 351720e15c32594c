"""Small plain graphs, and networkx's view of them."""

import json
from itertools import pairwise

import networkx as nx

from graphwright.core.io.plain import parse_plain

WORKED_EXAMPLE = """digraph {
    a [bytes=2]; b [bytes=4]; c [bytes=1]; d [bytes=4]; e [bytes=1]; f [bytes=2];
    a -> b -> c -> f; a -> d -> e -> f;
}"""


def plain(edges, nodes):
    """`nodes` gives the properties of each name."""
    document = {
        "nodes": [{"id": name, **properties} for name, properties in nodes.items()],
        "edges": [{"source": source, "target": target} for source, target in edges],
    }
    return parse_plain(json.dumps(document), ".json")


def random_graph(chance, most=24):
    count, density = chance.randint(1, most), chance.choice([0.08, 0.15, 0.3])
    edges = [(a, b) for b in range(count) for a in range(b) if chance.random() < density]
    nodes = {
        node: {"cost": chance.choice([0, 1, 1, 2, 7]), "bytes": chance.randint(1, 20)}
        for node in range(count)
    }
    return plain(edges, nodes)


def digraph(dag, streams=()):
    """The data edges, and those between neighbours on a stream."""
    graph = nx.DiGraph(dag.edges())
    graph.add_nodes_from(dag.order)
    graph.add_edges_from(edge for stream in streams for edge in pairwise(stream))
    return graph


def times(model):
    return {node.id: node.attributes["cost"] for node in model.graph.nodes}
