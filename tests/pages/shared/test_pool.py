import os
import sys
import time
from functools import partial

import pytest

from graphwright.core.io.load import load
from graphwright.core.progress import Progress
from graphwright.runtime.process.child import CancelledError, TimeLimitError
from graphwright.tests.pages.shared.work import crash, refuse, wait_for
from graphwright.workspace.pool import Job, Pool


@pytest.fixture
def pool():
    pool = Pool(heavy_at_once=1)
    yield pool
    pool.close()


def ended(job):
    assert job.finished.wait(60)
    return job


def begun(job):
    while not job.progress and not job.finished.is_set():
        time.sleep(0.01)
    return job


def test_heavy_jobs_queue_and_hold_up_no_light_one(pool, tmp_path):
    blocked = partial(wait_for, tmp_path / "go")
    first, second, third = (pool.submit(Job(blocked, tmp_path, heavy=True)) for _ in range(3))
    assert begun(first).progress == Progress("Waiting", 1, 2)
    assert [pool.place_in_queue(job) for job in (first, second, third)] == [0, 1, 2]
    assert ended(pool.submit(Job(os.getpid, tmp_path))).result not in (None, os.getpid())

    pool.cancel(second)
    pool.cancel(first)
    assert isinstance(ended(first).error, CancelledError)
    assert isinstance(ended(second).error, CancelledError)
    (tmp_path / "go").touch()
    assert ended(third).result


@pytest.mark.skipif(sys.platform != "linux", reason="the idle policy is Linux's")
def test_only_heavy_jobs_are_put_last(pool, tmp_path):
    pool.puts_heavy_last = True
    policy = partial(os.sched_getscheduler, 0)
    found = [ended(pool.submit(Job(policy, tmp_path, heavy))).result for heavy in (True, False)]
    assert found == [os.SCHED_IDLE, policy()]


def test_a_failure_costs_only_its_own_job(pool, tmp_path):
    assert str(ended(pool.submit(Job(refuse, tmp_path))).error) == "it is not to be"
    assert "crashed" in str(ended(pool.submit(Job(crash, tmp_path))).error)
    endless = Job(partial(wait_for, tmp_path / "never"), tmp_path, time_limit=0.1)
    assert isinstance(ended(pool.submit(endless)).error, TimeLimitError)
    assert ended(pool.submit(Job(partial(abs, -1), tmp_path))).result == 1


def test_a_model_can_be_looked_at_while_it_is_sent(pool, tmp_path):
    class Onlooker:
        def __reduce__(self):
            return str, (model.node_count,)

    model = load("sample:hard_swish").changed(name=Onlooker())
    assert ended(pool.submit(Job(partial(getattr, model, "name"), tmp_path))).result == "5"
