"""Runs many generated graphs and keeps count, instead of stopping at the first finding."""

import itertools
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from multiprocessing import get_context

from hypothesis import HealthCheck, Phase, given, seed, settings

from graphwright.tests.passes.fuzz.graphs import recipes
from graphwright.tests.passes.fuzz.trial import try_recipe

_BATCH = 1000


@dataclass
class Tally:
    ran: int = 0
    unstable_runs: int = 0
    crashing_originals: int = 0
    rules: Counter = field(default_factory=Counter)
    """In how many graphs each rule fired."""
    findings: list[str] = field(default_factory=list)

    def add(self, outcome):
        self.ran += outcome.ran
        self.unstable_runs += outcome.unstable_runs
        self.rules.update(outcome.rules)


def search_until(count, first_seed):
    """Tries different graphs until that many have run."""
    tally, endless = Tally(), distinct_recipes(first_seed, min(count, _BATCH))
    search(itertools.takewhile(lambda _: tally.ran + len(tally.findings) < count, endless), tally)
    return tally


def distinct_recipes(first_seed, batch):
    seen = set()
    for number in itertools.count():
        for recipe in _draw(batch, f"{first_seed} {number}"):
            if recipe not in seen:
                seen.add(recipe)
                yield recipe


def _draw(count, batch_seed):
    drawn = []

    @seed(batch_seed)
    @settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(recipes)
    def keep(recipe):
        drawn.append(recipe)

    keep()
    return drawn


def search(pending, tally):
    """`try_recipe(Recipe(...))` replays a finding.

    The graphs run in a worker, because some odd ones crash ONNX Runtime before we touch them.
    """
    context = get_context("spawn")
    is_optimizing = context.RawValue("b")
    while True:
        with ProcessPoolExecutor(1, context, _start_worker, (is_optimizing,)) as worker:
            for recipe in pending:
                try:
                    tally.add(worker.submit(_in_worker, recipe).result())
                except BrokenProcessPool:
                    if is_optimizing.value:
                        tally.findings.append(f"{recipe!r}: the result crashed the runtime")
                    else:
                        tally.crashing_originals += 1
                    break
                except Exception as error:
                    tally.findings.append(f"{recipe!r}: {type(error).__name__}: {error}")
            else:
                return


_shared = {}


def _start_worker(is_optimizing):
    _shared["is_optimizing"] = is_optimizing


def _in_worker(recipe):
    flag = _shared["is_optimizing"]
    flag.value = False
    return try_recipe(recipe, before_optimizing=lambda: setattr(flag, "value", True))
