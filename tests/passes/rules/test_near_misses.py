"""No rule fires on what only looks like its pattern, and the other rules get that right too."""

from graphwright.passes.rewrite.run import RewriteSettings, rewrite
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
