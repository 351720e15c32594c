import random

import networkx as nx
import pytest

from graphwright.analysis.depth import measure_depths
from graphwright.core.dag import Dag
from graphwright.core.folding import acyclic_parts
from graphwright.core.io.load import load
from graphwright.tests.models import model_from
from graphwright.tests.views.canvas.graphs import chain, named, plain, random_edges, scoped
from graphwright.views.canvas.folding import Folding
from graphwright.views.canvas.navigation import Navigation
from graphwright.views.canvas.overlay import Group, Overlay
from graphwright.views.canvas.scene import build_scene
from graphwright.views.canvas.scopes import find_scopes
from graphwright.views.canvas.wiring import View


def titles(model, view):
    boxes = build_scene(model, view).wiring.boxes
    return [f"{box.title} {box.aside}".strip() for box in boxes if box.nodes]


def test_weights_lie_inside_their_node_and_wires_carry_symbolic_types():
    model = model_from("""g (float[N,3] x) => (float[N,2] y) <float[3,2] w = {1,2,3,4,5,6}> {
        one = Constant<value = float {1}>()
        p = MatMul(x, w)  d = Sub(p, one)  y = Sub(one, d) }""")
    wiring = build_scene(model, View()).wiring
    _, product, minus_one, from_one, _ = wiring.boxes
    assert [line[:3] for line in product.lines] == [("B", "float[3,2]", "w")]
    assert (minus_one.aside, from_one.aside, from_one.lines[0][:2]) == ("1", "", ("A", "= 1"))
    assert [wire.label for wire in wiring.wires] == ["float[N,3]", *["float[N,2]"] * 3]
    assert wiring.boxes[wiring.box_of[0]] is minus_one


def test_a_wire_that_carries_a_shape_is_light_and_tells_its_value():
    model = model_from("g (float[N,3] x) => (float[N,3] y) { s = Shape(x)  y = Reshape(x, s) }")
    light = [wire for wire in build_scene(model, View()).wiring.wires if wire.is_light]
    assert [(wire.tensor, wire.details) for wire in light] == [("s", "int64[2] = [N, 3]")]


@pytest.mark.parametrize(
    ("graph", "kinds"),
    [
        ("g (float[2] x) => (float[2] x) {}", ["input", "output"]),
        ("g () => (float[1] w) <float[1] w = {1}> {}", ["weight", "output"]),
        ("g () => (float y) { y = Constant<value = float {1}>() }", ["node", "output"]),
        ("g () => () {}", []),
    ],
)
def test_graphs_that_compute_nothing_are_drawn(graph, kinds):
    model = model_from(graph)
    assert [box.kind for box in build_scene(model, View()).wiring.boxes] == kinds
    assert build_scene(model, View(by_depth=True, around=())).to_json()["sheets"]


def test_rows_by_depth_are_the_depths():
    model = load("sample:transformer")
    scene = build_scene(model, View(by_depth=True))
    rows = zip(scene.wiring.boxes, scene.layout.rows, strict=True)
    assert {b.nodes[0]: row for b, row in rows if b.nodes} == measure_depths(Dag.of(model)).level


def test_scopes_open_one_level_at_a_time():
    model, folded = scoped(), Folding(level=1)
    assert titles(model, View(folding=folded)) == ["encoder", "head"]
    assert titles(model, View(folding=folded.opening("encoder"))) == ["first", "second", "head"]
    assert titles(model, View(folding=Folding(level=2))) == ["first", "second", "Abs", "Add"]
    assert titles(model, View(folding=Folding().closing("head")))[-2:] == ["Neg", "head"]


def test_scopes_come_from_the_dynamo_exporter_s_metadata():
    modules = ["'net', 'net.0', "] * 2 + ["'net', 'net.1', "] * 2 + [""] * 2
    nodes = [
        node.with_metadata("pkg.torch.onnx.name_scopes", f"['', {listed}'op']")
        for node, listed in zip(chain(6).graph.nodes, modules, strict=True)
    ]
    assert list(find_scopes(nodes).values())[1::2] == [("net", "net/0"), ("net", "net/1"), ()]


def test_a_scope_that_a_path_leaves_and_reenters_is_split():
    model = named(
        ("/s/a", "Relu", ["x"]),
        ("/s/b", "Relu", ["/s/a"]),
        ("outside", "Neg", ["/s/b"]),
        ("/s/c", "Add", ["outside", "/s/a"]),
        ("/s/d", "Relu", ["/s/c"]),
    )
    assert titles(model, View(folding=Folding(level=1))) == ["s 1 of 2", "Neg", "s 2 of 2"]


@pytest.mark.parametrize("seed", range(40))
def test_folding_makes_no_cycle_and_splits_nothing_without_need(seed):
    chance = random.Random(seed)
    dag = Dag.of(plain(random_edges(seed, count=25, reach=5)))
    sets = {n: f"set {chance.randrange(6)}" for n in dag.order if chance.random() < seed / 60}
    parts = list(acyclic_parts(dag.predecessors, sets))
    place = {node: index for index, part in enumerate(parts) for node in part}
    assert sorted(node for part in parts for node in part) == sorted(dag.order)
    assert all(place[source] <= place[target] for source, target in dag.edges())
    assert all(len({sets.get(node, node) for node in part}) == 1 for part in parts)
    folded = nx.DiGraph((sets.get(a, a), sets.get(b, b)) for a, b in dag.edges())
    folded.remove_edges_from(list(nx.selfloop_edges(folded)))
    if nx.is_directed_acyclic_graph(folded):
        assert len(parts) == len(folded)


def test_a_window_shows_where_the_graph_goes_on():
    wiring = build_scene(chain(100), View(around=(50,), reach=5)).wiring
    assert [box.nodes for box in wiring.boxes] == [(), (48,), (49,), (50,), (51,), (52,), ()]
    assert (wiring.boxes[0].kind, wiring.boxes[-1].kind) == ("beyond", "beyond")
    assert wiring.left_out == 95


def test_bodies_and_functions_can_be_entered():
    model = load("sample:control_flow")
    navigation = Navigation()
    navigation.go_to(model, [next(n.id for n in model.nodes.values() if n.name == "relu")])
    scene = build_scene(model, navigation.view(model, Overlay()))
    assert [title for _, title in scene.trail][1:] == ["Loop · body", "If · then_branch"]
    assert [box.title for box in scene.wiring.boxes] == ["mixed", "Mul", "Relu", "positive"]

    model = model_from("""g (float[2] x) => (float[2] y) { y = local.Twice(x) }
        <domain: "local", opset_import: ["" : 18]> Twice (a) => (b) { b = Add(a, a) }""")
    (door,) = build_scene(model, View()).wiring.boxes[1].lines
    assert titles(model, View(door.graph)) == ["Add"]


def test_groups_fold_and_going_to_a_node_unfolds_it():
    model, navigation = scoped(), Navigation()
    overlay = Overlay(groups=[Group("pair", [0, 1]), Group("pair", [2, 3])])
    navigation.apply({"allGroups": True}, overlay)
    navigation.apply({"close": "head"}, overlay)
    assert titles(model, navigation.view(model, overlay)) == ["pair", "pair", "head"]
    navigation.go_to(model, [2])
    navigation.go_to(model, [5])
    assert titles(model, navigation.view(model, overlay)) == ["pair", "Tanh", "Neg", "Abs", "Add"]
