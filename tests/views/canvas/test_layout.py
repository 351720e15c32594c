from dataclasses import replace
from itertools import combinations, pairwise

import pytest

from graphwright.core.io.load import load
from graphwright.tests.views.canvas.graphs import chain, plain, random_edges
from graphwright.views.canvas.layout import chains, order
from graphwright.views.canvas.layout.sheets import contents, extent
from graphwright.views.canvas.scene import build_scene
from graphwright.views.canvas.wiring import View


def strands(layout):
    """Below each row, where every wire enters and leaves the gap."""
    gaps = [set() for _ in layout.row_tops]
    for edge in layout.edges:
        first, last = layout.rows[edge.source], layout.rows[edge.target]
        lane = [[x for top, x in edge.lane if top <= row][-1] for row in range(first + 1, last)]
        xs = [layout.xs[edge.source], *lane, layout.xs[edge.target]]
        for row, (upper, lower) in enumerate(pairwise(xs), first):
            gaps[row].add((upper, lower))
    return gaps


def crossings(layout):
    pairs = (pair for gap in strands(layout) for pair in combinations(gap, 2))
    return sum((a[0] - b[0]) * (a[1] - b[1]) < 0 for a, b in pairs)


def assert_nothing_overlaps(layout):
    taken = [set() for _ in layout.row_tops]
    for box, (row, x, room) in enumerate(zip(layout.rows, layout.xs, layout.rooms, strict=True)):
        taken[row].add((x - room / 2, x + room / 2, f"box {box}"))
    for edge in layout.edges:
        assert layout.rows[edge.source] < layout.rows[edge.target]
        for (top, x), (stop, _) in pairwise([*edge.lane, (layout.rows[edge.target], 0)]):
            for row in range(top, stop):
                taken[row].add((x - 2, x + 2, f"wire {edge.wire}"))
    for row in taken:
        assert all(left[1] < right[0] for left, right in pairwise(sorted(row)))
    assert all(end < top for end, top in zip(layout.row_bottoms, layout.row_tops[1:], strict=False))


@pytest.mark.parametrize("by_depth", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_every_edge_descends_and_passes_through_no_box(seed, by_depth):
    edges = random_edges(seed, count=150, reach=3 + 9 * (seed % 4))
    scene = build_scene(plain(edges), View(by_depth=by_depth))
    names = [box.name for box in scene.wiring.boxes]
    assert {(names[e.source], names[e.target]) for e in scene.layout.edges} == set(edges)
    assert_nothing_overlaps(scene.layout)


@pytest.mark.parametrize("sample", ["residual_cnn", "transformer", "branchy"])
def test_samples_overlap_nowhere(sample):
    assert_nothing_overlaps(build_scene(load(f"sample:{sample}"), View()).layout)


def test_nested_residuals_and_trees_are_drawn_without_crossings():
    spine = [(index, index + 1) for index in range(30)]
    nested = [(index, 30 - index) for index in range(0, 14, 2)]
    tree = [(f"t{index // 3}", f"t{index + 1}") for index in range(60)]
    assert crossings(build_scene(plain(spine + nested), View()).layout) == 0
    assert crossings(build_scene(plain(tree), View()).layout) == 0


def test_sifting_removes_crossings(monkeypatch):
    models = [plain(random_edges(seed)) for seed in range(6)]
    sifted = sum(crossings(build_scene(model, View()).layout) for model in models)
    monkeypatch.setattr(order, "_WORK_BUDGET", 0)
    assert sifted < 0.6 * sum(crossings(build_scene(model, View()).layout) for model in models)


def test_branches_keep_their_sides_from_one_step_to_the_next():
    model = load("sample:branchy")
    before = build_scene(model, View())
    mirrored = replace(before, layout=replace(before.layout, xs=[-x for x in before.layout.xs]))
    after = build_scene(model, View(), like=mirrored)
    assert any(before.layout.xs)
    assert all(old * new <= 0 for old, new in zip(before.layout.xs, after.layout.xs, strict=True))


def test_a_long_lane_bends_around_a_wide_place():
    spine = [(index, index + 1) for index in range(150)]
    fan = [edge for branch in range(30) for edge in ((70, f"b{branch}"), (f"b{branch}", 72))]
    layout = build_scene(plain([*spine, *fan, (0, 150)]), View()).layout
    lane = max((edge.lane for edge in layout.edges), key=len)
    assert len(lane) == 3
    assert crossings(layout) == 0
    assert_nothing_overlaps(layout)


def test_a_very_wide_graph_is_wrapped_into_strips():
    fan = [edge for branch in range(2000) for edge in (("in", branch), (branch, "out"))]
    scene = build_scene(plain(fan), View())
    assert_nothing_overlaps(scene.layout)
    width, height = extent(scene.sheets)
    assert 1 < width / height < 3


def test_a_deep_graph_is_wrapped_into_columns_that_hold_every_box():
    scene = build_scene(chain(3000), View())
    width, height = extent(scene.sheets)
    assert 1 < width / height < 3
    assert all(a.top + a.height == b.top for a, b in pairwise(scene.sheets))
    placed = [box for boxes, _ in contents(scene.layout, scene.sheets) for box in boxes]
    assert sorted(placed) == list(range(3002))


def test_the_longest_wires_go_without_lanes_once_the_budget_is_spent(monkeypatch):
    monkeypatch.setattr(chains, "_LANE_BUDGET", 0)
    spine = [(index, index + 1) for index in range(200)]
    layout = build_scene(plain(spine + [(i, 200 - i) for i in range(99)]), View()).layout
    lengths = {layout.rows[e.target] - layout.rows[e.source]: bool(e.lane) for e in layout.edges}
    assert lengths[4]
    assert not lengths[200]
    assert_nothing_overlaps(layout)
