import math

from graphwright.passes.precision.ranking import fill_the_gap, lower_in_order, measure_sensitivity


def ranked_by(harms, savings, evaluations=100):
    asked = []

    def error_of(low):
        asked.append(low)
        return math.hypot(*(harms[node] for node in low))

    layers = [frozenset([node]) for node in range(len(harms))]
    ranked = measure_sensitivity(layers, dict(enumerate(savings)), error_of, evaluations)
    return ranked, error_of, asked


def test_only_the_sensitive_layer_in_the_middle_stays_precise():
    ranked, error_of, _ = ranked_by([1, 1, 50, 1, 1], [1] * 5)
    assert lower_in_order(frozenset(), ranked, error_of, limit=3) == {0, 1, 3, 4}


def test_of_two_equally_harmful_layers_the_one_that_saves_more_is_lowered():
    ranked, error_of, _ = ranked_by([2, 2], [1, 10])
    assert lower_in_order(frozenset(), ranked, error_of, limit=2) == {1}


def test_the_search_from_a_cut_keeps_what_the_cut_lowered():
    ranked, error_of, _ = ranked_by([3, 1, 50, 1], [1] * 4)
    assert lower_in_order(frozenset([0]), ranked, error_of, limit=3.4) == {0, 1, 3}


def test_a_small_layer_fills_the_gap_that_a_large_one_leaves():
    ranked, error_of, _ = ranked_by([1, 5, 1], [10, 100, 1])
    first = lower_in_order(frozenset(), ranked, error_of, limit=2)
    assert (first, fill_the_gap(first, ranked, error_of, limit=2)) == ({0}, {0, 2})


def test_with_few_evaluations_halving_still_isolates_the_culprit():
    harms = [math.inf if node == 137 else 0.01 for node in range(400)]
    ranked, _, asked = ranked_by(harms, [1] * 400, evaluations=24)
    assert len(asked) <= 24
    assert ranked[-1].nodes == {137}
    assert sorted(node for layer in ranked for node in layer.nodes) == list(range(400))
