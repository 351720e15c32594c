"""Writes ONNX Runtime's stream partition file, with a model whose nodes it can name."""

import json
import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from graphwright.analysis.sized import SizedModel
from graphwright.analysis.streams.assign import constant_nodes
from graphwright.analysis.streams.file import FORMAT, OUR_KEY, SUFFIX, StreamFile, node_names
from graphwright.analysis.streams.schedule import Schedule
from graphwright.core.editor import Editor
from graphwright.core.errors import InputError
from graphwright.core.io.load import TEXT_SUFFIXES
from graphwright.core.io.save import ExternalData
from graphwright.core.io.staging import only_writer, staged
from graphwright.core.model import Model
from graphwright.passes.contract import Pass, Result
from graphwright.passes.driver import drafted_pass
from graphwright.passes.options import option
from graphwright.runtime.compare.models import compare_run
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.host import read_runtime_json
from graphwright.runtime.inputs.seeds import seeded
from graphwright.runtime.session import RunError, Session


def write_stream_file(
    sized: SizedModel,
    schedule: Schedule,
    output: str | os.PathLike[str] | None = None,
    verify: bool = True,
    require_verified: bool = False,
    external_data: ExternalData = "auto",
) -> StreamFile:
    """The partition file and its model, verified. Without an `output`, nothing is written."""
    sized.model.require_onnx("write a partition file for")
    if output is not None and Path(output).suffix.lower() in (*TEXT_SUFFIXES, ".json"):
        raise InputError(
            f"the output is a model for ONNX Runtime: name it NAME.onnx, and NAME{SUFFIX} "
            "is written beside it"
        )
    if output is not None and Path(output).expanduser().is_dir():
        raise InputError(f"cannot write {Path(output)}: it is a folder")
    named = _with_node_names(sized.model)
    with tempfile.TemporaryDirectory(prefix="graphwright-") as folder:
        text = _partition(named.model, schedule, Path(folder, "own.json"))
        path = None if output is None else Path(output).expanduser().with_suffix(SUFFIX)
        kept = path or Path(folder, "unkept.json")
        with ExitStack() as locks, staged(kept) as draft:
            draft.write_text(text, encoding="utf-8")
            step = _NameNodes(
                named=named,
                compare=lambda written: _compare(sized, written, draft),
                verify=verify,
                require_verified=require_verified,
                external_data=external_data,
            )
            step.validate()
            with drafted_pass(step, sized.model, output) as result:
                # No other writer may come between the model's rename and this file's.
                locks.enter_context(only_writer(kept.parent))
    return StreamFile(result.model, text, result.verification, path)


@dataclass(frozen=True, kw_only=True)
class _NameNodes(Pass[Result]):
    """Gives every node a name of its own, by which the partition file can refer to it."""

    named: Result = option(None, "The model that the partition file was written for.")
    compare: Callable[[Model], Verification] = option(None, "Runs the model on its streams.")

    def run(self, model: Model) -> Result:
        return self.named

    def check(self, result: Result, written: Model) -> Result:
        return replace(result, verification=self.compare(written))


def _with_node_names(model: Model) -> Result:
    editor = Editor(model)
    for node, name in node_names(model).items():
        editor.put(replace(model.nodes[node], name=name))
    editor.commit("name-nodes", "Each node gets a name of its own.")
    return Result(model=editor.model(), history=editor.history())


def _partition(model: Model, schedule: Schedule, scratch: Path) -> str:
    """Nodes that the runtime makes itself, for functions and casts, go on the first stream."""
    stream_of = {model.nodes[node].name: index for node, index in schedule.stream_of.items()}
    streams: dict[int, list[str]] = {}
    position = {name: place for place, name in enumerate(stream_of)}
    for name in sorted(_names_at_run_time(model, scratch), key=lambda n: position.get(n, -1)):
        streams.setdefault(stream_of.get(name, 0), []).append(name)
    listed = [streams[index] for index in sorted(streams)]
    partition = {
        "type": "DeviceBasedPartitioner",
        "streams": listed,
        "devices": ["0"] * len(listed),
        OUR_KEY: {
            "format": FORMAT,
            "streams": [[model.nodes[node].name for node in each] for each in schedule.streams],
        },
    }
    return json.dumps(partition, indent=1) + "\n"


def _names_at_run_time(model: Model, scratch: Path) -> list[str]:
    """Given a partition file that does not exist, ONNX Runtime writes its own there."""
    try:
        with Session(model, stream_file=scratch):
            own = read_runtime_json(scratch)
    except RunError:  # It needs an operator library that we lack. Verifying will say so.
        weights = constant_nodes(model)
        return [node.name for node in model.graph.nodes if node.id not in weights]
    return [name for stream in own.get("streams", ()) for name in stream]


def _compare(sized: SizedModel, candidate: Model, stream_file: Path) -> Verification:
    """The original runs in sequence, and the candidate on its streams."""
    return compare_run(
        sized.model,
        lambda _: Session(seeded(candidate), stream_file=stream_file),
        dims=sized.dims,
        shapes=sized.shapes,
        inputs=sized.inputs,
    )
