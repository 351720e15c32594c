"""One opened model, the versions made from it, and the choices that every page shares."""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from graphwright.core.errors import CheckError, InputError
from graphwright.core.model import Model, NodeId
from graphwright.core.shapes.infer import input_dims
from graphwright.passes.contract import Pass, Result
from graphwright.workspace.memo import Memo, call_key
from graphwright.workspace.pool import Job, pool
from graphwright.workspace.settings import Settings
from graphwright.workspace.version import ORIGINAL, Version

Value = TypeVar("Value")

MAX_VERSIONS = 24
_REMEMBERED = 64


@dataclass(frozen=True, eq=False)
class Request:
    """A model that is yet to be read."""

    source: str | Path
    folder: Path
    """Becomes the workspace's folder if the model opens. An upload lies in it already."""


class Workspace:
    def __init__(self) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="graphwright-workspace-"))
        self.folder = self.new_folder()
        """For files that belong to the open model: uploads, and the weights that passes make."""
        self.requested: Request | None = None
        self.jobs = Memo[Job](_REMEMBERED, on_drop=pool.cancel)
        self._results = Memo[Any](_REMEMBERED)
        self.transient: dict[str, Any] = {}
        """What pages find again after a reload but not after a restart: playheads and results."""
        self._forget()

    def _forget(self) -> None:
        self.jobs.clear()
        self._results.clear()
        self.versions: list[Version] = []
        self._chosen: Version | None = None
        self.selection: tuple[NodeId, ...] = ()
        """Ids survive passes, so it carries between versions, and may name nodes that are gone."""
        self.dims: dict[str, int] = {}
        self.inputs: list[Path] = []
        self.target_source: str | Path | None = None
        """A preset's name, or an uploaded file."""
        self.settings = Settings()
        """Each page's plain choices, under keys like "depth.range"."""
        # Learn has nothing to do with the open model.
        self.transient = {k: v for k, v in self.transient.items() if k.startswith("learn")}

    def is_upload(self, path: Path) -> bool:
        return path.is_relative_to(self.root)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.root))

    def new_subfolder(self) -> Path:
        """An empty folder that lasts as long as the open model."""
        return Path(tempfile.mkdtemp(dir=self.folder))

    def request(self, source: str | Path, folder: Path | None = None) -> None:
        """Ask for a model. The open one stays until the new one has been read."""
        self.withdraw_request()
        self.requested = Request(source, folder or self.new_folder())

    def withdraw_request(self) -> None:
        if self.requested:
            shutil.rmtree(self.requested.folder, ignore_errors=True)
        self.requested = None

    def open(self, model: Model, file_name: str, folder: Path | None = None) -> None:
        """Start afresh with this model as the original."""
        if folder == self.folder:
            return  # Another tab of this visitor got here first.
        self._forget()
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder, self.requested = folder or self.new_folder(), None
        self.versions = [Version(ORIGINAL, ORIGINAL, model, file_name)]
        self._chosen = self.versions[0]

    def close(self) -> None:
        self._forget()
        shutil.rmtree(self.root, ignore_errors=True)

    @property
    def version(self) -> Version:
        """The one that every page works on."""
        if self._chosen is None:
            raise InputError("no model is open")
        return self._chosen

    @property
    def model(self) -> Model:
        return self.version.model

    def choose(self, version: Version) -> None:
        self._chosen = version

    def keep(
        self,
        name: str,
        step: Pass[Any],
        result: Result,
        *,
        parent: Version | None = None,
        choose: bool = True,
    ) -> Version:
        """Make a version of what `step` made of `parent`, which by default is the chosen one."""
        if result.verdict.status == "wrong":
            raise CheckError(f"the result cannot be kept: {result.verdict.summary}")
        parent = parent or self.version
        version = self._version_of(result.model, step)
        if version is None:
            if len(self.versions) >= MAX_VERSIONS:
                raise InputError(f"a workspace holds {MAX_VERSIONS} versions; remove one first")
            name = self._unused(name)
            stem = re.sub(r"[^\w.]+", "-", f"{self.versions[0].model.name}.{name}").strip("-.")
            made = result.history, result.verdict, tuple(result.notes), result.verification
            version = Version(name, name, result.model, f"{stem}.onnx", parent, step, *made)
            self.versions.append(version)
        if choose:
            self.choose(version)
        return version

    def _version_of(self, model: Model, step: Pass[Any]) -> Version | None:
        return next((v for v in self.versions if v.model is model and v.step == step), None)

    def remove_version(self, version: Version) -> None:
        """Those that were made from it go too."""
        if version.parent:
            self.versions = [other for other in self.versions if version not in other.lineage]
            if self.version not in self.versions:
                self.choose(version.parent)

    def _unused(self, name: str) -> str:
        taken = {version.name for version in self.versions}
        numbered = (f"{name} {number}" for number in range(2, MAX_VERSIONS + 2))
        return next(candidate for candidate in (name, *numbered) if candidate not in taken)

    def select(self, nodes: Iterable[NodeId]) -> None:
        self.selection = tuple(dict.fromkeys(nodes))

    def symbols(self, model: Model) -> list[str]:
        """The names of the model's dynamic input axes."""
        shapes = self.cached(input_dims, model).values()
        return list(dict.fromkeys(d for s in shapes for d in s or () if isinstance(d, str)))

    def sizes_for(self, model: Model) -> Mapping[str, Any]:
        """The `dims` and `inputs` keywords of the library. A version may have fixed some axes."""
        dims = {name: self.dims[name] for name in self.symbols(model) if name in self.dims}
        return {"dims": dims, "inputs": tuple(self.inputs)}

    @property
    def sizes(self) -> Mapping[str, Any]:
        return self.sizes_for(self.model)

    def cached(self, function: Callable[..., Value], /, *args: Any, **kwargs: Any) -> Value:
        """Call a quick function once, in the server. Slow ones belong in `run_job`."""
        key = call_key(function, args, kwargs)
        result: Value = self._results.get(key, lambda: function(*args, **kwargs))
        return result
