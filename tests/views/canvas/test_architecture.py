import random

import pytest

from graphwright.tests.analysis.repeats.graphs import Net, anonymous, decoder
from graphwright.tests.models import model_from
from graphwright.tests.views.canvas.test_export import texts
from graphwright.views import palette
from graphwright.views.canvas.architecture import architecture_of
from graphwright.views.canvas.export import to_dot, to_svg
from graphwright.views.canvas.folding import ARCHITECTURE, Folding
from graphwright.views.canvas.navigation import Navigation
from graphwright.views.canvas.overlay import Categories, Group, Mark, Numbers, Overlay
from graphwright.views.canvas.paint import paint_scene
from graphwright.views.canvas.scene import build_scene
from graphwright.views.canvas.wiring import View

MODEL = decoder(12)


def node_of(layer, op="Softmax"):
    return next(n.id for n in MODEL.graph.nodes if f"layers.{layer}/{op}" in n.name)


def scene_at(*path, model=MODEL):
    return build_scene(model, View(folding=Folding(path=path)))


def folded(scene):
    return [box.title for box in scene.wiring.boxes if box.is_folded]


def strip(overlay):
    (cells,) = paint_scene(scene_at(), overlay).strips.values()
    return cells


def test_a_decoder_opens_as_a_few_boxes_with_its_caches_bundled():
    wiring = scene_at().wiring
    assert folded(scene_at()) == ["MatMul …", "layers × 12", "head"]
    assert [(box.kind, box.aside) for box in wiring.boxes if box.tensors] == [
        ("input", "× 12"),
        ("output", "× 12"),
    ]
    assert len(wiring.boxes) == 8
    assert any("past.7" in box.tensors for box in wiring.boxes)
    assert folded(scene_at(model=anonymous(MODEL)))[1] == "attention block × 12"


def test_an_open_copy_lies_between_the_earlier_and_the_later_ones():
    scene = scene_at(1, 4)
    assert folded(scene) == ["MatMul …", "layers × 4", "layers × 7", "head"]
    drawn = [box.name for box in scene.wiring.boxes if box.kind == "node"]
    assert len(drawn) == 18
    assert all("layers.4/" in name for name in drawn)
    later = next(box for box in scene.wiring.boxes if box.title == "layers × 7")
    assert (later.cells[0].title, later.cells[0].path) == ("model/layers.5", (1, 5))
    assert folded(scene_at(1, 99)) == folded(scene_at(99)) == folded(scene_at())


def test_going_to_a_node_or_a_tensor_opens_its_copy():
    navigation = Navigation(folding=ARCHITECTURE)
    navigation.go_to(MODEL, [node_of(7), node_of(7, "Relu")])
    assert navigation.folding.path == (1, 7)
    navigation.go_to(MODEL, [node_of(2), node_of(3)])
    assert navigation.folding.path == (1, 7)
    navigation.go_to(MODEL, [], "past.9")
    assert navigation.folding.path == (1, 9)
    navigation.show_whole()
    assert navigation.folding == ARCHITECTURE


def test_the_one_slow_layer_stands_out():
    times = dict.fromkeys(MODEL.nodes, 1) | {node_of(5): 19}
    cells = strip(Overlay(colors=Numbers(times, "count")))
    assert [cell.bars[0][1] for cell in cells] == [*[0.5] * 5, 1, *[0.5] * 6]
    assert (cells[5].bars[0][0], cells[5].notes) == (palette.RAMP[-1], ["36"])


@pytest.mark.parametrize("kind", ["colors", "groups", "marks"])
def test_one_node_of_another_kind_shows_in_its_cell(kind):
    odd = node_of(5)
    parts = {
        "colors": Categories(dict.fromkeys(MODEL.nodes, "ok") | {odd: "no"}, {"no": palette.RED}),
        "groups": [Group("no", [odd], palette.RED)],
        "marks": [Mark("no", palette.RED, [odd])],
    }
    cells = strip(Overlay(**{kind: parts[kind]}))
    shares = [dict(cell.bars).get(palette.RED, 0) for cell in cells]
    assert [number for number, share in enumerate(shares) if share] == [5]
    assert shares[5] > 0.2
    assert "no: 1 node" in cells[5].notes


def test_a_marked_tensor_shows_in_the_cell_that_makes_it():
    cells = strip(Overlay(marks=[Mark("held", tensors=[MODEL.nodes[node_of(3)].output])]))
    assert [number for number, cell in enumerate(cells) if cell.bars] == [3]


def test_blocks_that_take_turns_make_one_stack_and_a_long_one_has_few_cells():
    net, x = Net(), "x"
    for number in range(300):
        y = net.Conv(net.Relu(net.Conv(x, "w")), "w")
        x = net.Relu(net.Add(y, net.Conv(x, "w") if number in (0, 9, 30, 290) else x))
    (stack,) = (box for box in scene_at(model=net.model(x)).wiring.boxes if box.cells)
    assert (stack.title, len(stack.cells)) == ("convolution block × 300", 100)


@pytest.mark.parametrize("seed", range(15))
def test_every_part_folds_whole_and_opens_to_its_nodes(seed):
    chance, net, made = random.Random(seed), Net(), ["x"]
    for _ in range(14):
        made.append(net.Add(made[-1], chance.choice(made)))
        activation = chance.choice(["Relu", "Tanh", "Abs"])
        for _ in range(chance.randint(1, 4)):
            made.append(net.feed_forward(chance.choice(made[-2:]), activation))
    model = anonymous(net.model(*made[-2:]), seed)
    whole = architecture_of(model, 0)
    assert len(whole.parts) <= 5
    for node in [None, *chance.sample(list(model.nodes), 5)]:
        wiring = scene_at(*(() if node is None else whole.path_to([node])), model=model).wiring
        assert sorted(n for box in wiring.boxes for n in box.nodes) == sorted(model.nodes)
        assert not any(" of " in box.aside for box in wiring.boxes)
        assert all(wire.source < target for wire in wiring.wires for target in wire.targets)
        assert node is None or wiring.boxes[wiring.box_of[node]].nodes == (node,)


def test_saved_pictures_fold_as_the_canvas_does():
    assert "layers × 12" in texts(to_svg(MODEL))
    assert "layers × 12" in to_dot(MODEL)
    assert texts(to_svg(MODEL, fold=0)).count("Softmax") == 12
    assert texts(to_svg(MODEL, fold=View(folding=Folding(path=(1, 4))))).count("Softmax") == 1


def test_long_names_of_axes_become_symbols_with_a_key():
    model = model_from("""g (float[batch_size,sequence,N] x, float[batch_size,second_part,N] z)
        => (float[] y) { both = Concat<axis = 1>(x, z)  y = Flatten<axis = 3>(both) }""")
    scene = build_scene(model, View())
    labels = ["float[B,S,N]", "float[B,S2,N]", "float[B,S2+S,N]", "float[d,1]"]
    assert [wire.label for wire in scene.wiring.wires] == labels
    key = dict(scene.key)
    assert key == {"B": "batch_size", "S": "sequence", "S2": "second_part", "d": key["d"]}
    assert sorted(key["d"].replace("+", "*").split("*")) == ["B", "B", "N", "N", "S", "S2"]
    assert scene.wiring.wires[0].details == "float[batch_size,sequence,N]"
    assert "S2 = second_part" in texts(to_svg(model))
