"""A large array on its way to a child process."""

from pathlib import Path
from typing import Any

import numpy as np

from graphwright.core.dtypes import Array


class ArrayInFile:
    """It arrives as the array itself. Through the pipe, each side would hold two copies."""

    def __init__(self, array: Array, path: Path) -> None:
        np.save(path, array)
        self._path = path

    def __reduce__(self) -> tuple[Any, ...]:
        return np.load, (self._path,)
