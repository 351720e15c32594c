"""A model as one file to hand over: itself, or a zip of all that belongs to it."""

import io
import tempfile
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from graphwright.core.io.save import file_bytes, save
from graphwright.core.limits import MAX_PROTOBUF_BYTES
from graphwright.core.model import Model
from graphwright.passes.partition.partition import Partition
from graphwright.passes.partition.result import PartitionResult
from graphwright.passes.partition.split_files import drafted_split
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.inputs.seeds import random_nodes
from graphwright.runtime.inputs.sizes import Dims
from graphwright.runtime.inputs.supplied import Inputs, npz_bytes
from graphwright.runtime.inputs.trials import sample_trials

_ZIP = ".zip"
_NOISE_NOTE = b"This model draws random numbers, so another run may give other outputs.\n"


def download_name(model: Model, stem: str, has_companions: bool) -> str:
    is_several = has_companions or model.has_external_data or file_bytes(model) > MAX_PROTOBUF_BYTES
    return stem + (_ZIP if is_several else ".onnx")


def packed(model: Model, name: str, companions: Mapping[str, bytes]) -> bytes:
    """The contents of the file that `download_name` names."""
    with tempfile.TemporaryDirectory(prefix="graphwright-") as folder:
        path = Path(folder, name).with_suffix(".onnx")
        save(model, path)
        if not name.endswith(_ZIP):
            return path.read_bytes()
        buffer = io.BytesIO()
        # Weights hardly compress, so the members are only stored.
        with zipfile.ZipFile(buffer, "w") as archive:
            for member in sorted(path.parent.iterdir()):
                archive.write(member, member.name)
            for companion, content in companions.items():
                archive.writestr(companion, content)
        return buffer.getvalue()


def sample_files(model: Model, *, dims: Dims = None, inputs: Inputs = ()) -> dict[str, bytes]:
    """One set of inputs that the model accepts, and what it answered, as `.npz` files."""
    run = sample_trials(model, dims=dims, inputs=inputs)[0]
    files = {
        "inputs.npz": npz_bytes(run.trial.feed),
        "expected_outputs.npz": npz_bytes(run.outputs),
    }
    return files | ({"README.txt": _NOISE_NOTE} if random_nodes(model) else {})


def zipped_split(
    step: Partition, found: PartitionResult, parent: Path
) -> tuple[Path, Verification]:
    """What `--split` would write, as one zip file in a new folder under `parent`."""
    archive = Path(tempfile.mkdtemp(dir=parent), "pieces.zip")
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        step = replace(step, split=folder)
        step.validate()
        with drafted_split(step, step.analyze(found.original), folder, None) as verification:
            pass
        with zipfile.ZipFile(archive, "w") as members:
            for path in sorted(Path(folder).iterdir()):
                members.write(path, path.name)
    return archive, verification
