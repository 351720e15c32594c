"""`graphwright.draw`."""

import os
from dataclasses import dataclass
from pathlib import Path

from graphwright.core.errors import InputError
from graphwright.core.io.load import Source, load
from graphwright.core.io.staging import write_file
from graphwright.core.progress import report_progress
from graphwright.views.canvas.export import FORMATS, Format, render

_KINDS: dict[str, Format] = {f".{kind}": kind for kind in FORMATS} | {".gv": "dot", ".htm": "html"}


@dataclass(frozen=True)
class Drawing:
    path: Path
    kind: Format
    nodes: int
    """In the model, whether folded or not."""
    bytes: int

    def to_json(self) -> dict[str, object]:
        return {
            "output": str(self.path),
            "kind": self.kind,
            "nodes": self.nodes,
            "bytes": self.bytes,
        }


def draw(
    model: Source,
    output: str | os.PathLike[str],
    *,
    fold: int | None = None,
    wrap: bool = True,
    dark: bool = False,
) -> Drawing:
    """Save a picture of a model or a plain graph. `output` ends in .svg, .png, .dot or .html.

    A large model is drawn as its architecture, with its repeated blocks folded. `fold` draws each
    scope of that depth as one box instead, and 0 folds nothing. In SVG and PNG, a long graph is
    set in columns unless `wrap` is false. The HTML page is interactive, and needs no network.
    """
    path = Path(output).expanduser()
    kind = _KINDS.get(path.suffix.lower())
    if kind is None:
        raise InputError(f"cannot draw to {path.name!r}: end its name in .svg, .png, .dot or .html")
    if fold is not None and fold < 0:
        raise InputError(f"fold scopes to level 1 or deeper, or give 0 to fold nothing, not {fold}")
    opened = load(model)
    if (
        isinstance(model, str | os.PathLike)
        and Path(model).expanduser().resolve() == path.resolve()
    ):
        raise InputError(f"the picture would replace {path.name}, the graph that it shows")
    report_progress("Drawing")
    options = {"wrap": wrap} if kind in ("svg", "png") else {}
    content = render(opened, kind, None, fold=fold, dark=dark, **options)
    write_file(path, content)
    return Drawing(path, kind, opened.node_count, len(content))
