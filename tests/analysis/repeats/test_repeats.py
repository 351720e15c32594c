import json
import random
from dataclasses import replace

import pytest

from graphwright.analysis.repeats.blocks import Block, Repeats
from graphwright.analysis.repeats.check import check_repeats
from graphwright.analysis.repeats.find import find_repeats
from graphwright.analysis.repeats.runs import find_runs
from graphwright.api.info import info
from graphwright.tests.analysis.repeats.graphs import Net, anonymous, decoder
from graphwright.tests.views.canvas.graphs import plain, random_edges


def found(model):
    """Copies and nodes of each block, which neither names nor the nodes' order may change."""
    results = []
    for version in (model, anonymous(model, 1), anonymous(model, 2)):
        repeats = find_repeats(version)
        assert list(check_repeats(version, repeats)) == []
        results.append(sorted((len(b.copies), len(b.copies[0])) for b in repeats.blocks))
    assert results[0] == results[1] == results[2]
    return results[0]


@pytest.mark.parametrize("layers", [2, 3, 12])
def test_layers_take_in_what_is_their_own_and_leave_the_shared_mask(layers):
    model = decoder(layers)
    assert found(model) == [(layers, 18)]
    (block,) = find_repeats(model).blocks
    assert (block.label, block.names[1]) == ("layers", "model/layers.1")
    for name, copy in zip(block.names, block.copies, strict=True):
        assert all(model.nodes[node].name.startswith(f"/{name}/") for node in copy)
    assert find_repeats(anonymous(model)).blocks[0].label == "attention block"


@pytest.mark.parametrize("odd", [0, 3, 6])
def test_a_layer_that_differs_is_left_out_and_shifts_no_other(odd):
    block = find_repeats(decoder(7, odd)).blocks[0]
    assert block.names == tuple(f"model/layers.{n}" for n in range(7) if n != odd)


def test_a_first_layer_that_works_out_the_mask_for_all_is_still_a_copy():
    net, x, mask = Net(), "x", None
    x = net.MatMul(x, "w")
    for _ in range(4):
        query = net.MatMul(x, "w")
        mask = mask or net.Expand("mask", net.Shape(query))
        x = net.feed_forward(net.Add(x, net.Softmax(net.Add(query, mask))))
    model, steps = net.model(x), []
    assert found(model) == [(4, 8)]
    repeats = find_repeats(model, steps)
    extras = [[model.nodes[node].op for node in extra] for extra in repeats.blocks[0].extras]
    assert extras == [["MatMul", "Shape", "Expand"], *[["MatMul"]] * 3]
    assert repeats.places_of(repeats.blocks[0].extras[2][0]) == ((0, 2, 8),)
    assert [step.action for step in steps] == ["match", "shorten"]


def test_an_encoder_and_a_decoder_that_reads_it_in_every_layer():
    net = Net()
    memory, y = net.MatMul("x", "w"), net.MatMul("y", "w")
    for _ in range(5):
        memory = net.feed_forward(net.attention(memory, "mask"))
    for _ in range(3):
        y = net.feed_forward(net.attention(net.attention(y, "causal"), "mask", memory))
    assert found(net.model(y)) == [(3, 25), (5, 15)]


@pytest.mark.parametrize("depths", [(3, 4, 6, 3), (2, 3, 4, 3, 3, 3)])
def test_residual_blocks_with_and_without_a_projection(depths):
    net = Net()
    x = net.MaxPool("x")
    for depth in depths:
        for number in range(depth):
            y = net.Conv(net.Relu(net.Conv(net.Relu(net.Conv(x, "w")), "w")), "w")
            x = net.Relu(net.Add(y, x if number else net.Conv(x, "w")))
    assert found(net.model(x)) == [(len(depths), 8), (12, 7)]


def test_an_unrolled_loop_that_carries_two_tensors_and_collects_every_step():
    net, hidden, cell, collected = Net(), "h", "c", []
    for _ in range(9):
        gates = net.Add(net.MatMul(net.Gather("x", "w"), "w"), net.MatMul(hidden, "w"))
        cell = net.Add(net.Mul(net.Sigmoid(gates), cell), net.Tanh(gates))
        hidden = net.Mul(net.Sigmoid(gates), net.Tanh(cell))
        collected.append(net.Unsqueeze(hidden, "w"))
    assert found(net.model(net.Concat(*collected))) == [(9, 12)]


def test_blocks_within_blocks():
    net, x = Net(), "x"
    for _ in range(4):
        x = net.MaxPool(x)
        for _ in range(5):
            x = net.feed_forward(x)
    model = net.model(x)
    assert found(model) == [(4, 26), (20, 5)]
    repeats = find_repeats(model)
    assert [place[:2] for place in repeats.places_of(model.graph.nodes[-1].id)] == [(0, 3), (1, 19)]


def test_branches_side_by_side():
    net = Net()
    x = net.Relu("x")
    experts = [net.MatMul(net.Tanh(net.MatMul(x, "w")), "w") for _ in range(6)]
    assert found(net.model(net.Sum(*experts))) == [(6, 3)]


@pytest.mark.parametrize("seed", range(60))
def test_whatever_is_found_in_a_random_graph_passes_the_check(seed):
    chance, net, made = random.Random(seed), Net(), ["x"] * 9
    motif = [
        (chance.choice(["Add", "Mul"]), chance.choice([1, 1, 2]), chance.randint(1, 9))
        for _ in range(chance.randint(2, 7))
    ]
    for op, near, far in motif * 12:
        other = chance.choice(made) if chance.random() < 0.05 else made[-far]
        made.append(getattr(net, op)(made[-near], other))
    for model in (net.model(made[-1]), plain(random_edges(seed))):
        assert list(check_repeats(model, find_repeats(model))) == []


@pytest.mark.parametrize("seed", range(30))
def test_runs_are_those_of_the_definition(seed):
    text = "".join(random.Random(seed).choices("ab", k=40))
    stretches = {}
    for period in range(20, 0, -1):
        agrees = "".join(".="[a == b] for a, b in zip(text, text[period:], strict=False))
        start = 0
        for part in agrees.split("."):
            if len(part) >= period:
                stretches[start, start + len(part) + period] = period
            start += len(part) + 1
    assert sorted(find_runs(text)) == sorted((*ends, p) for ends, p in stretches.items())


def test_the_checker_finds_each_kind_of_mistake():
    net = Net()
    a, b = net.Relu("x"), net.Relu("x")
    model = net.model(net.Neg(b), net.Neg(a), net.Abs(a))

    def block(*copies):
        return Block("b", copies, ("",) * len(copies), ((),) * len(copies))

    def problems(*blocks):
        return " ".join(found.problem for found in check_repeats(model, Repeats(blocks)))

    good = block((0, 3), (1, 2))
    assert problems(good) == ""
    assert "fewer than two" in problems(block((0, 3)))
    assert "differs" in problems(block((0, 4), (1, 2)))
    assert "differs" in problems(block((0, 3), (1, 3)))
    assert "two copies" in problems(good, good)
    assert "cycle" in problems(block((0, 2), (1, 3)))
    assert "not within" in problems(good, replace(block((0, 2), (1, 3)), within=0))


def test_info_lists_each_copy_s_nodes_by_their_place_in_the_file():
    (copies,) = json.loads(json.dumps(info(decoder(3)).to_json()))["repeats"]
    assert [sorted(copy) for copy in copies] == [list(range(n, n + 18)) for n in (11, 29, 47)]


def test_blocks_that_take_turns_with_projecting_ones_are_not_paired():
    net = Net()
    x = net.MaxPool("x")
    for projects in (False, False, True, False, True, False, True, False):
        skip = net.Conv(x, "w") if projects else x
        x = net.Relu(net.Add(net.Conv(net.Relu(net.Conv(x, "w")), "w"), skip))
    assert found(net.model(net.Flatten(x))) == [(3, 6), (5, 5)]
