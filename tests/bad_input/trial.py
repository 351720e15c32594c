"""Puts a mutant through every command, in a worker that has caps on time and memory."""

import contextlib
import io
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from graphwright.cli.main import run
from graphwright.core.errors import InputError, one_line
from graphwright.core.io.load import load
from graphwright.runtime.process.child import Child, ChildError, TimeLimitError
from graphwright.runtime.session import Session
from graphwright.tests.bad_input import companions
from graphwright.tests.bad_input.mutants import BUFFERS_FILE

RESULT, REFUSAL, FAILED_CHECK, FAULT = OUTCOMES = ("result", "refusal", "failed check", "fault")
SECONDS_FOR_A_COMMAND = 60
_SECONDS_FOR_A_RUN = 2
_MEMORY_BYTES = 4 << 30


@dataclass(frozen=True)
class Ending:
    seed: int
    command: str
    outcome: str
    detail: str = ""
    seconds: float = 0


def try_mutant(worker, mutant):
    """A file that loading refuses goes to one command only, since each begins by loading."""
    seed = mutant.seed
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, mutant.file_name)
        beside = companions.clean_files(mutant.origin) if mutant.origin in companions.LINES else {}
        for name, content in {**beside, mutant.file_name: mutant.content}.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
        try:
            lines = companions.LINES.get(mutant.origin) or worker.call(_command_lines, path, seed)
        except ChildError as error:
            return [Ending(seed, "load", FAULT, _described(error))]
        endings = []
        for line in lines:
            try:
                endings.append(Ending(seed, line[0], *worker.call(_outcome, line, folder)))
            except ChildError as error:
                endings.append(Ending(seed, line[0], FAULT, _described(error)))
                if isinstance(error, TimeLimitError):
                    break  # The other commands would most likely wait as long for the same cause.
        return endings


def start_worker():
    return Child(time_limit=SECONDS_FOR_A_COMMAND)


def _described(error):
    return "\n".join([str(error), *getattr(error, "__notes__", ())])


@cache
def _set_caps():
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    # An endless Loop is stopped as in any run, only sooner.
    start = Session.__init__

    def start_impatiently(session, model, **options):
        start(session, model, **{**options, "time_limit": _SECONDS_FOR_A_RUN})

    Session.__init__ = start_impatiently


def _command_lines(path, seed):
    _set_caps()
    file = path.name
    if file == BUFFERS_FILE:
        return [["allocate", file, "-o", "out.csv"]]

    def either(*choices):
        return choices[seed % len(choices)]

    try:
        model = load(path)
    except InputError:
        model = None
    ports, nodes = (model.graph.inputs, model.graph.nodes) if model else ((), ())
    symbols = [dim for port in ports for dim in port.shape or () if isinstance(dim, str)]
    tensors = [name for node in nodes for name in node.outputs] or ["y"]
    out, first = ["-o", "out.onnx"], ports[0].name if ports else "x"
    edits = f"--dynamic={first}:0=rows", f"--rename={first}=first", f"--expose={tensors[0]}"
    path.with_name("recipe.toml").write_text(
        'format = 1\n[[step]]\npass = "optimize"\nopset = 11\n[[step]]\npass = "verify"'
    )
    lines = [
        ["info", file],
        ["optimize", file, *out],
        ["optimize", file, *out, "--opset=23", *(f"--dim={name}=2" for name in symbols[:1])],
        ["verify", file, file, *either([], ["--layers"], [])],
        ["diff", file, either(file, "sample:redundant", "sample:control_flow")],
        ["profile", file, "--measure" if seed % 25 == 0 else "--no-measure"],
        ["extract", file, *out, f"--to={tensors[len(tensors) // 2]}"],
        ["draw", file, "-o", either("out.svg", "out.html", "out.dot")],
        ["depth", file],
        ["streams", file, *either([], ["--streams=2"], [])],
        ["memory", file, "-o", either("plan.json", "plan.csv", "plan.h")],
        ["partition", file, *out, *either([], ["--target=nnapi"], ["--unsupported=Relu,Mul"])],
        ["edit", file, *out, either(*edits)],
        ["run", "recipe.toml", file, *out],
        ["training-step", file, *out],
        ["recompute", file, *out],
        ["quantize", file, *out, "--generated-data", "--objective=size", "--max-evaluations=4"],
    ]
    if model and model.is_plain:
        lines.append(["partition", file])
    return [[*line, *either([], ["--json"])] for line in (lines if model else [either(*lines)])]


def _outcome(line, folder):
    _set_caps()
    printed, complaints, started = io.StringIO(), io.StringIO(), time.perf_counter()
    with (
        contextlib.chdir(folder),
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(complaints),
        warnings.catch_warnings(),
    ):
        status = companions.reopen() if line == companions.REOPEN else run(line)
    complaint = complaints.getvalue()
    seconds = time.perf_counter() - started
    if "unexpectedly" in printed.getvalue() + complaint:
        return FAULT, one_line(complaint or printed.getvalue(), 1000), seconds
    if status == 0:
        return (FAULT if "Warning" in complaint else RESULT), complaint, seconds
    # A check that fails may say so in its result instead.
    if status == 1 and not complaint:
        return FAILED_CHECK, one_line(printed.getvalue()), seconds
    if not (complaint.startswith("error: ") and complaint[:-1].isprintable()):
        return FAULT, complaint[:1000], seconds
    return (REFUSAL if status == 2 else FAILED_CHECK), one_line(complaint), seconds
