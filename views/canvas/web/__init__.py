"""The canvas's browser half: JavaScript modules, joined into one without a build step."""

import re
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

_FOLDER = Path(__file__).parent
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)


@cache
def script(entry: str) -> str:
    """A module after all that it imports. They share one namespace, so their names must differ."""
    sources: dict[str, str] = {}
    wanted = [entry]
    while wanted:
        if (name := wanted.pop()) not in sources:
            sources[name] = (_FOLDER / name).read_text(encoding="utf-8")
            wanted += _IMPORT.findall(sources[name])
    order = TopologicalSorter({name: _IMPORT.findall(text) for name, text in sources.items()})
    return "\n".join(_IMPORT.sub("", sources[name]) for name in order.static_order())


@cache
def stylesheet() -> str:
    return (_FOLDER / "canvas.css").read_text(encoding="utf-8")
