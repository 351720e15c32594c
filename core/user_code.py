"""Loads a Python file that a user has named, such as one with rules or a metric."""

import runpy
import traceback
from pathlib import Path
from typing import Any

from graphwright.core.errors import GraphwrightError, InputError, one_line


def definitions_in(path: Path) -> dict[str, Any]:
    """Runs the file. If it fails, the error names the line."""
    try:
        return runpy.run_path(str(path))
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        where = f" at line {frames[-1].lineno}" if frames else ""
        kind = "" if isinstance(error, GraphwrightError) else f"{type(error).__name__}: "
        raise InputError(f"{path.name} failed{where}: {kind}{one_line(error)}") from error
