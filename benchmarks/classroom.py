"""A class on one server: everybody steps through a lesson while one person optimizes a large model.

    python -m graphwright.benchmarks.classroom --corpus DIR [--page optimize]

Each pupil uploads a model with a name of their own, so any other such name in what the server
sends them is a leak. A few pupils use Chromium; the rest speak its protocol.
"""

import re
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from graphwright.core.samples import sample_path
from graphwright.lessons.catalogue import LESSONS
from graphwright.tests.pages.driver import Visitor, chromium, serve
from graphwright.tests.pages.protocol import Tab

_SAMPLES = ("hard_swish", "redundant", "residual_cnn", "transformer", "control_flow")
_LESSON_PAGES = tuple(
    f"learn?lesson={name}&part={part}" for part in ("algorithm", "realistic") for name in LESSONS
)
_NAME = re.compile(rb"pupil\d{3}")
_PAUSE_SECONDS = 2
_TARGET_SECONDS = 1
_ARRIVAL_SECONDS = 300


@dataclass
class Pupil:
    number: int
    has_browser: bool
    waits: list[float] = field(default_factory=list)
    names_seen: set[bytes] = field(default_factory=set)
    failures: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"pupil{self.number:03}"

    @property
    def model(self) -> bytes:
        return sample_path(_SAMPLES[self.number % len(_SAMPLES)]).read_bytes()

    def hear(self, message: bytes) -> None:
        self.names_seen.update(_NAME.findall(message))


@dataclass
class Visit:
    address: str
    pages: tuple[str, ...]
    seated: threading.Barrier
    over: threading.Event = field(default_factory=threading.Event)

    def page_of(self, pupil: Pupil) -> str:
        return self.pages[pupil.number % len(self.pages)]


Step = Callable[[], None]


@contextmanager
def _by_protocol(pupil: Pupil, lesson: Visit) -> Iterator[Step]:
    def step() -> None:
        wanted = (tab.stepper["done"] + 1) % (tab.stepper["count"] + 1)
        if tab.step_to(wanted).stepper["done"] != wanted:
            pupil.failures.append(f"step {wanted} was not shown")
        pupil.failures += tab.errors

    with Tab(lesson.address, pupil.hear) as tab:
        tab.go("open").upload(f"{pupil.name}.onnxtxt", pupil.model).go(lesson.page_of(pupil))
        yield step


@contextmanager
def _by_browser(pupil: Pupil, lesson: Visit) -> Iterator[Step]:
    def step() -> None:
        forward = visitor.page.get_by_label("Next step")
        done = int(visitor.page.locator("output[data-shown]").get_attribute("data-shown") or 0)
        if forward.is_enabled():
            forward.dispatch_event("click")
            visitor.expect_step(done + 1)
        else:
            visitor.page.get_by_label("First step").dispatch_event("click")
            visitor.expect_step(0)

    with chromium() as browser, TemporaryDirectory() as folder:
        visitor = Visitor(browser, lesson.address)
        visitor.page.on("websocket", lambda socket: socket.on("framereceived", pupil.hear))
        path = Path(folder, f"{pupil.name}.onnxtxt")
        path.write_bytes(pupil.model)
        visitor.upload(path).page.goto(f"{lesson.address}/{lesson.page_of(pupil)}")
        visitor.settle()
        yield step
        pupil.failures += visitor.errors + visitor.script_errors


def _attend(pupil: Pupil, lesson: Visit) -> None:
    try:
        with (_by_browser if pupil.has_browser else _by_protocol)(pupil, lesson) as step:
            lesson.seated.wait()
            time.sleep(_PAUSE_SECONDS * pupil.number / lesson.seated.parties)
            while not lesson.over.is_set():
                started = time.perf_counter()
                step()
                pupil.waits.append(time.perf_counter() - started)
                lesson.over.wait(_PAUSE_SECONDS - pupil.waits[-1])
    except Exception as error:
        pupil.failures.append(repr(error))
        lesson.seated.abort()


def _optimize_throughout(model: Path, teacher: Pupil, lesson: Visit, seconds: float) -> float:
    """Optimize the model again and again for so long. Returns the mean time of a round."""
    with Tab(lesson.address, teacher.hear) as tab:
        upload = partial(tab.upload, f"{teacher.name}.onnx", model.read_bytes())
        tab.go("open")
        lesson.seated.wait()
        started = time.perf_counter()
        rounds = 0
        while True:
            rounds += 1
            upload().go("optimize")
            teacher.failures += tab.errors or ([] if tab.stepper["count"] else ["no step"])
            if (spent := time.perf_counter() - started) > seconds:
                return spent / rounds
            tab.go("open").click("open-another")


def _row(label: str, waits: list[float]) -> str:
    if len(waits) < 2:
        return f"| {label} | {len(waits)} | | | |"
    slow = statistics.quantiles(waits, n=20, method="inclusive")[-1]
    figures = (statistics.median(waits), slow, max(waits))
    return f"| {label} | {len(waits):,} | {' | '.join(f'{1000 * s:,.0f} ms' for s in figures)} |"


@click.command()
@click.option("--corpus", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--model", default="piper", show_default=True, help="What one person optimizes.")
@click.option("--page", help="One page to step through, in place of all the lessons.")
@click.option("--users", default=40, show_default=True)
@click.option("--browsers", default=2, show_default=True, help="How many of them use Chromium.")
@click.option("--seconds", default=30.0, show_default=True, help="The least time to step for.")
def main(
    corpus: Path, model: str, page: str | None, users: int, browsers: int, seconds: float
) -> None:
    pupils = [Pupil(number, number < browsers) for number in range(users)]
    teacher = Pupil(users, has_browser=False)
    pages, subject = ((page,), f"/{page}") if page else (_LESSON_PAGES, "the lessons")
    with serve("--classroom") as address, ThreadPoolExecutor(users) as seats:
        lesson = Visit(address, pages, threading.Barrier(users + 1, timeout=_ARRIVAL_SECONDS))
        started = time.perf_counter()
        for pupil in pupils:
            seats.submit(_attend, pupil, lesson)
        try:
            each = _optimize_throughout(corpus / f"{model}.onnx", teacher, lesson, seconds)
            print(f"Uploading and optimizing {model} took {each:.1f} s meanwhile.")
        except threading.BrokenBarrierError:
            teacher.failures.append("not everybody could sit down")
        finally:
            lesson.over.set()
    print(
        f"{users} users stepped through {subject}; in all {time.perf_counter() - started:.0f} s.\n"
    )
    sys.exit(0 if _report(pupils, teacher) else 1)


def _report(pupils: list[Pupil], teacher: Pupil) -> bool:
    everybody = [*pupils, teacher]
    waits = [wait for pupil in pupils for wait in pupil.waits]
    print("| Users | Steps | Median | 95th percentile | Slowest |\n|---|--:|--:|--:|--:|")
    for label, has_browser in (("Protocol", False), ("Chromium", True)):
        print(_row(label, [w for p in pupils if p.has_browser == has_browser for w in p.waits]))
    print(_row("All", waits))
    in_time = sum(wait <= _TARGET_SECONDS for wait in waits) / max(1, len(waits))
    confused = [person for person in everybody if person.names_seen != {person.name.encode()}]
    failures = [f"{person.name}: {failure}" for person in everybody for failure in person.failures]
    print(f"\nSteps answered within {_TARGET_SECONDS} s: {in_time:.1%}.")
    print(f"Users who saw another's model, or not their own: {len(confused)}.")
    print(f"Failures: {len(failures)}.", *failures[:10], sep="\n")
    return in_time >= 0.95 and not confused and not failures


if __name__ == "__main__":
    main()
