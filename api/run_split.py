"""`graphwright.run_split`."""

import os
from pathlib import Path
from typing import Any

from graphwright.core.io.manifest import MANIFEST_NAME
from graphwright.runtime.chain import Chain
from graphwright.runtime.inputs.supplied import InputSet, read_inputs


def run_split(folder: str | os.PathLike[str], inputs: InputSet) -> dict[str, Any]:
    """Run the pieces that `partition(..., split=folder)` wrote, and return the model's outputs.

    `inputs` maps each input's name to an array, or is an `.npz` file. Every piece runs on the CPU.
    """
    path = Path(folder).expanduser()
    with Chain(path if path.is_file() else path / MANIFEST_NAME) as chain:
        (trial,) = read_inputs(chain.interface(), [inputs])
        return chain.run(trial.feed)
