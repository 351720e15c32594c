"""Runs many generated graphs and keeps count, instead of stopping at the first finding."""

import itertools
import signal
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass, field
from multiprocessing import get_context
from threading import Lock, Semaphore

from graphwright.tests.passes.fuzz.trial import Outcome, try_graph

VERIFY_EVERY = 100
_NUMBERS_PER_SEED = 1_000_000
_SECONDS_PER_GRAPH = 120
_CPU_SECONDS_PER_ORIGINAL = 3
"""Most take a few thousandths of that."""


@dataclass
class Tally:
    tried: int = 0
    """The graphs whose original is valid."""
    left_out: Counter = field(default_factory=Counter)
    """The others, by the test that they failed."""
    runs: Counter = field(default_factory=Counter)
    rules: Counter = field(default_factory=Counter)
    """In how many graphs each rule fired."""
    verdicts: Counter = field(default_factory=Counter)
    """Of our own verification."""
    findings: list[str] = field(default_factory=list)
    """Each starts with the graph's number, which `try_graph` takes."""

    def add(self, outcome):
        if outcome.left_out:
            self.left_out[outcome.left_out] += 1
        else:
            self.tried += 1
        if outcome.verdict:
            self.verdicts[outcome.verdict] += 1
        self.runs.update(outcome.runs)
        self.rules.update(outcome.rules)


def search(count, seed, *, jobs=1, verify_every=VERIFY_EVERY, on_finding=lambda finding: None):
    """Tries the seed's first `count` valid graphs, whatever `jobs` is. No two seeds share one."""
    tally, lock = Tally(), Lock()
    numbers = itertools.count(seed * _NUMBERS_PER_SEED)
    wanted = Semaphore(count)

    def work():
        with Worker(try_graph, _SECONDS_PER_GRAPH) as worker:
            while wanted.acquire(blocking=False):
                number = next(numbers)
                outcome, problem = worker.try_graph(number, verify=number % verify_every == 0)
                if outcome.left_out:
                    wanted.release()
                with lock:
                    tally.add(outcome)
                    if problem:
                        tally.findings.append(f"{number}: {' '.join(problem.split())}")
                        on_finding(tally.findings[-1])

    with ThreadPoolExecutor(jobs) as threads:
        for job in [threads.submit(work) for _ in range(jobs)]:
            job.result()
    return tally


class Worker:
    """A process that is replaced when it dies: some odd graphs crash ONNX Runtime as they are.

    An alarm ends it when a graph takes too long, even inside the runtime.
    """

    def __init__(self, trial, seconds):
        self._trial, self._seconds = trial, seconds
        self._context = get_context("forkserver")
        self._context.set_forkserver_preload([__name__])
        self._runs_original = self._context.RawValue("b")

    def __enter__(self):
        self._start()
        return self

    def __exit__(self, *_):
        self._process.shutdown()

    def _start(self):
        self._process = ProcessPoolExecutor(1, self._context, _share, (self._runs_original,))

    def try_graph(self, number, *, verify):
        """The outcome, and what was found, if anything."""
        self._runs_original.value = False
        job = (self._trial, self._seconds, number, verify)
        try:
            return self._process.submit(_in_worker, *job).result()
        except BrokenProcessPool:
            self._process.shutdown()
            self._start()
            if self._runs_original.value:
                return Outcome(left_out="it crashes or stalls the runtime"), None
            return Outcome(), "the optimizer or its result crashed or did not end"


_shared = {}


def _share(runs_original):
    _shared["runs_original"] = runs_original


@contextmanager
def _running_original():
    _shared["runs_original"].value = True
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS_PER_ORIGINAL)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        _shared["runs_original"].value = False


def _in_worker(trial, seconds, number, verify):
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        return trial(number, verify=verify, running_original=_running_original), None
    except Exception as error:
        return Outcome(), f"{type(error).__name__}: {error}"
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
