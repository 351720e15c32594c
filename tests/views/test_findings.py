"""The charts and sentences that Depth, Streams, Memory and Partition open on."""

from itertools import pairwise

import pytest

import graphwright
from graphwright.analysis.memory.holders import find_holders
from graphwright.analysis.partition.order import turns_of
from graphwright.analysis.repeats.find import find_repeats
from graphwright.core.io.plain import parse_plain
from graphwright.core.model import MAIN
from graphwright.tests.models import model_from
from graphwright.views.amounts import format_share
from graphwright.views.depth import layer_chart
from graphwright.views.model_chart import part_name
from graphwright.views.partition.lanes import partition_chart
from graphwright.views.partition.words import blame_of
from graphwright.views.peak import describe_holding
from graphwright.views.streams import ancestors_overlay
from graphwright.views.timeline import timeline_chart


def decoder(layers):
    """Each layer has two branches, and returns one of them, as a decoder does its cache."""
    body = "".join(
        f'["/layer.{i}/q"] q{i} = Softmax(h{i})  ["/layer.{i}/k"] k{i} = Hardmax(h{i})'
        f'  ["/layer.{i}/s"] s{i} = Mul(q{i}, k{i})  ["/layer.{i}/r"] r{i} = Relu(s{i})'
        f'  ["/layer.{i}/t"] t{i} = Tanh(r{i})  ["/layer.{i}/h"] h{i + 1} = Add(t{i}, h{i})\n'
        for i in range(layers)
    )
    cache = ", ".join(f"float[4,64] k{i}" for i in range(layers))
    return model_from(f"g (float[4,64] h0) => (float[4,64] h{layers}, {cache}) {{ {body} }}")


MODEL = decoder(90)


def linked(chart, trace):
    return [chart.nodes[index] for index in trace.customdata]


@pytest.mark.parametrize(
    ("part", "text"), [(0, "0%"), (0.004, "<1%"), (0.5, "50%"), (0.997, ">99%"), (1, "100%")]
)
def test_a_share_is_not_rounded_to_nothing_or_everything(part, text):
    assert format_share(part, 1) == text


def test_the_ruler_has_each_copy_over_its_own_layers():
    found = graphwright.depth(MODEL)
    chart = layer_chart(MODEL, found, height=300)
    copies = chart.figure.data[1]
    assert len(copies.x) == 90
    for nodes, middle, width in zip(linked(chart, copies), copies.x, copies.width, strict=True):
        assert all(abs(found.depths.level[node] - middle) < width / 2 for node in nodes)
    assert part_name(MODEL, MODEL.graph.nodes[6 * 41 + 2].id) == "layer.41"


def test_every_wait_is_drawn_however_many_there_are():
    found = graphwright.streams(MODEL, streams=2)
    chart = timeline_chart(MODEL, found, None, height=300)
    drawn = [wait for nodes in linked(chart, chart.figure.data[-1]) for wait in pairwise(nodes)]
    assert len(found.schedule.syncs) > 150
    assert set(found.schedule.syncs) <= set(drawn)


def test_only_a_streams_ancestors_are_lit():
    model = parse_plain("digraph { a -> b -> c; x -> y -> z; a -> y; p -> q }", ".dot")
    found, ids = graphwright.streams(model), {n.name: n.id for n in model.graph.nodes}
    overlay = ancestors_overlay(found.schedule, found.ancestry, found.schedule.stream_of[ids["y"]])
    assert set(overlay.dimmed) == {ids["p"], ids["q"]}
    assert "feeds it directly" in overlay.colors.of[ids["b"]]


def test_the_holders_add_up_and_a_cache_is_one_of_them():
    plan, repeats = graphwright.memory(MODEL).plan, find_repeats(MODEL)
    for moment in range(0, len(plan.live_bytes), 37):
        assert sum(h.size for h in find_holders(plan, repeats, moment)) == plan.live_bytes[moment]
    holders = find_holders(plan, repeats, plan.peak_moment)
    assert holders[0].tensors == tuple(f"k{i}" for i in range(90))
    assert holders[0].is_output
    assert describe_holding(holders).startswith("Outputs hold")


def test_the_lanes_of_a_partition_hold_every_node_once():
    layout = graphwright.partition(MODEL, unsupported=["Tanh"]).layouts[MAIN]
    chart = partition_chart(MODEL, layout, list(turns_of(layout)))
    regions, between = (linked(chart, trace) for trace in chart.figure.data[-2:])
    assert len(regions) == 91
    assert sorted(node for nodes in regions + between for node in nodes) == sorted(MODEL.nodes)


def test_blame_names_the_cause_and_the_regions_without_it():
    dynamic = graphwright.partition("sample:residual_cnn", target="nnapi").device
    assert [(blame.cause, blame.regions) for blame in blame_of(dynamic)] == [("Dynamic axes", 1)]
    (blame,) = blame_of(graphwright.partition(MODEL, unsupported=["Tanh"]).device)
    assert (blame.cause, blame.regions) == ("Tanh: no such operator", 1)
