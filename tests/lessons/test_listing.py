from graphwright.lessons.listing import spelt
from graphwright.tests.models import model_from


def test_a_float_attribute_is_spelt_as_it_was_written():
    model = model_from("g (float[2] x) => (float[2] y) { y = LeakyRelu<alpha = 0.1>(x) }")
    assert spelt(model, model.graph.nodes[0]) == "y = LeakyRelu<alpha=0.1>(x)"
