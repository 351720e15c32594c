"""The search itself: which graphs it tries, and that no one graph can stop it."""

from graphwright.tests.passes.fuzz.search import Worker, search
from graphwright.tests.passes.fuzz.trial import Outcome
from graphwright.tests.passes.fuzz.troubles import troubled


def test_the_graphs_do_not_depend_on_the_number_of_jobs():
    alone, shared = (search(12, seed=1, jobs=jobs, verify_every=999) for jobs in (1, 2))
    assert alone.tried == 12
    assert alone == shared


def test_a_crash_or_a_hang_is_reported_and_the_search_goes_on():
    with Worker(troubled, seconds=2) as worker:
        outcome, problem = worker.try_graph("crashes as it is", verify=False)
        assert outcome.left_out
        assert not problem
        for trouble in ("crashes", "hangs"):
            assert "crashed or did not end" in worker.try_graph(trouble, verify=False)[1]
        assert worker.try_graph("is fine", verify=False) == (Outcome(rules={"some-rule"}), None)
