"""The small models that ship with Graphwright."""

from functools import cache
from itertools import takewhile
from pathlib import Path

from graphwright.core.errors import unknown_name

_FOLDER = Path(__file__).parents[1] / "sample_models"


@cache
def _paths() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_FOLDER.glob("*.onnxtxt"))}


def sample_path(name: str) -> Path:
    paths = _paths()
    if name not in paths:
        raise unknown_name("sample", name, paths)
    return paths[name]


def sample_descriptions() -> dict[str, str]:
    """Each sample's name, and the comment that opens its file."""
    descriptions = {}
    for name, path in _paths().items():
        with path.open(encoding="utf-8") as lines:
            comment = takewhile(lambda line: line.startswith("#"), lines)
            descriptions[name] = " ".join(line.removeprefix("#").strip() for line in comment)
    return descriptions
