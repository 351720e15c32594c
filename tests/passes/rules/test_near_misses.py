"""No rule fires on what only looks like its pattern, and the other rules get that right too."""

from graphwright.passes.rewrite.run import RewriteSettings, rewrite
from graphwright.tests.models import model_from
from graphwright.tests.passes.fuzz.trial import require_sound, require_sound_run
from graphwright.tests.passes.rules.near_misses import NEAR_MISSES
from graphwright.tests.passes.rules.variants import RULES, each_variant


@each_variant(NEAR_MISSES)
def test_does_not_fire(rule, example):
    model = example.model()
    done = rewrite(model, [rule], RewriteSettings(target=example.target))
    assert not done.history.steps
    require_sound_run(done)
    require_sound(model)


def test_every_rule_has_near_misses():
    assert set(NEAR_MISSES) == set(RULES)


def test_an_instance_normalization_that_may_see_one_element_takes_no_bias():
    model = model_from(
        "g (float[1,2,L] x) => (y)"
        "<float[2] k = {1, 1}, float[2] b = {0, 0}, float[2,1] c = {1, 2}>"
        "{ n = InstanceNormalization(x, k, b)  y = Add(n, c) }"
    )
    assert not rewrite(model, [RULES["fold-into-normalization"]]).history.steps
