"""One opened model, the versions made from it, and the choices that every page shares."""

import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from graphwright.core.errors import CheckError, InputError
from graphwright.core.model import Model, NodeId
from graphwright.passes.contract import Pass, Result
from graphwright.runtime.data.files import StampedPath
from graphwright.runtime.inputs.sizes import symbol_names
from graphwright.workspace.encoding import structure_hash
from graphwright.workspace.fitting import FittedInputs, fit_inputs, new_names, with_new_names
from graphwright.workspace.folder import Opened, WorkspaceFolder
from graphwright.workspace.memo import Memo, call_key
from graphwright.workspace.pool import Job, pool
from graphwright.workspace.settings import Settings
from graphwright.workspace.store import Store
from graphwright.workspace.version import ORIGINAL, Version, safe_stem

Value = TypeVar("Value")

MAX_VERSIONS = 24
_REMEMBERED = 64


class Workspace:
    """The server's side of a folder. It has no versions until its model has been read."""

    def __init__(
        self, store: Store, folder: WorkspaceFolder, tab: Callable[[], str | None] = lambda: None
    ) -> None:
        """`tab` names the browser tab that is asking, if any. Each has its own chosen version."""
        self.store, self.folder, self._tab = store, folder, tab
        self.scratch = Path(tempfile.mkdtemp(prefix="graphwright-workspace-"))
        """For the weights that jobs make. Those of a kept version are copied to the folder."""
        self.jobs = Memo[Job](_REMEMBERED, on_drop=pool.cancel)
        self._results = Memo[Any](_REMEMBERED)
        self._lock = threading.RLock()
        self.settings = Settings()
        """Each page's plain choices, under keys like "depth.range". They are stored."""
        self.dims = Settings()
        self.unload()

    def unload(self) -> None:
        """Forget all that is not on disk."""
        self.jobs.clear()
        self._results.clear()
        self.versions: list[Version] = []
        self.damaged: dict[str, str] = {}
        """By id, why a stored version does not open."""
        self._opened: Opened | None = None
        self._chosen_in: dict[str, str] = {}
        """By tab, the id of its version."""
        self.selection: tuple[NodeId, ...] = ()
        """Ids survive passes, so it carries between versions, and may name nodes that are gone."""
        self.transient: dict[str, Any] = {}
        """What pages find again after a reload but not after a restart: playheads and results."""

    def close(self) -> None:
        self.unload()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def open(self, model: Model, opened: Opened) -> None:
        """Take this model as the original, with whatever the folder holds for it."""
        with self._lock:
            if self.versions:
                return  # Another tab got here first.
            if not self.folder.exists:
                self.folder.create(opened)
            self.settings = Settings(self.folder.path / "settings.json")
            self.dims = Settings(self.folder.path / "sizes.json")
            self._opened = opened
            self._read_versions([Version(ORIGINAL, ORIGINAL, model, opened.label)])

    def refresh(self) -> None:
        """Follow the disk, where another server or the user may have changed something."""
        with self._lock:
            if self._opened is None:
                return
            if self.has_changed_on_disk:
                self.unload()
            else:
                self._read_versions(self.versions)

    @property
    def has_changed_on_disk(self) -> bool:
        """Whether the workspace has been deleted, or a file of its model is not as it was read."""
        if self._opened is None:
            return False
        return not (self.folder.exists and all(file.is_unchanged() for file in self._opened.files))

    def _read_versions(self, known: list[Version]) -> None:
        stored = self.folder.version_ids()
        found = {each.id: each for each in known if each.id in stored or not each.parent}
        self.damaged = {key: why for key, why in self.damaged.items() if key in stored}
        for version_id in stored:
            if version_id not in found and version_id not in self.damaged:
                try:
                    found[version_id] = self.folder.read_version(version_id, found)
                except InputError as error:
                    self.damaged[version_id] = str(error)
        self.versions = list(found.values())

    # Uploads

    def new_subfolder(self) -> Path:
        """An empty folder for an upload, which lasts as long as the workspace."""
        return self.folder.new_upload_folder()

    def is_upload(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.folder.path)

    def discard(self, path: Path | None) -> None:
        """Delete an upload that a page has let go of, unless a kept version was made with it."""
        if path and self.is_upload(path):
            self.folder.remove_upload(path)
        if path and (copies := self.folder.renamed_copies(path)).exists():
            self.folder.remove_upload(copies)
            self._results.drop_if(lambda found: isinstance(found, Path) and not found.exists())

    def use_file(self, key: str, path: Path | None) -> None:
        """Set a choice that is a file, and let go of the one before."""
        if path != self.settings.get(key):
            self.discard(self.settings.get(key))
        self.settings[key] = path

    # Versions

    @property
    def version(self) -> Version:
        """The one that every page of this tab works on. A new tab starts on the last choice."""
        versions, chosen = self.versions, self.settings.get("version", ORIGINAL)
        if not versions:
            raise InputError("no model is open")
        if tab := self._tab():
            chosen = self._chosen_in.setdefault(tab, chosen)
        return next((version for version in versions if version.id == chosen), versions[0])

    @property
    def model(self) -> Model:
        return self.version.model

    def choose(self, version: Version) -> None:
        """For the tab that is asking, or else for all."""
        self.settings["version"] = version.id
        if tab := self._tab():
            self._chosen_in[tab] = version.id
        else:
            self._chosen_in.clear()

    def keep(
        self,
        name: str,
        step: Pass[Any],
        result: Result,
        *,
        parent: Version | None = None,
        choose: bool = True,
    ) -> Version:
        """Store what `step` made of `parent`, which by default is the chosen version."""
        if result.verdict.status == "wrong":
            raise CheckError(f"the result cannot be kept: {result.verdict.summary}")
        parent = parent or self.version
        with self._lock, self.folder.lock():
            self.refresh()
            if parent not in self.versions or not _is_copy(result.original, parent.model):
                raise InputError("the version that this was made from is no longer the chosen one")
            same = (v for v in self.versions if v.model is result.model and v.step == step)
            version = next(same, None) or self._stored(self._unused(name), step, result, parent)
        if choose:
            self.choose(version)
        return version

    def _stored(self, name: str, step: Pass[Any], result: Result, parent: Version) -> Version:
        if len(self.versions) >= MAX_VERSIONS:
            raise InputError(f"a workspace holds {MAX_VERSIONS} versions; remove one first")
        stem = safe_stem(f"{self.versions[0].model.name}.{name}")
        version = Version(
            id=self.folder.next_version_id(),
            name=name,
            model=result.model,
            file_name=f"{stem}.onnx",
            parent=parent,
            step=step,
            history=result.history,
            verdict=result.verdict,
            notes=tuple(result.notes),
            verification=result.verification,
        )
        self.folder.write_version(version, self.store.require_room)
        self.versions = [*self.versions, version]
        return version

    def _unused(self, name: str) -> str:
        taken = {version.name for version in self.versions}
        numbered = (f"{name} {number}" for number in count(2))
        return next(other for other in numbered if other not in taken) if name in taken else name

    def remove_version(self, version: Version) -> None:
        """Those that were made from it go too."""
        if version.parent is None:
            return
        with self._lock, self.folder.lock():
            self.refresh()
            if version in self.version.lineage:
                self.choose(version.parent)
            self.folder.remove_versions([v.id for v in self.versions if version in v.lineage])
            self.refresh()

    # The choices that pages share

    def select(self, nodes: Iterable[NodeId]) -> None:
        self.selection = tuple(dict.fromkeys(nodes))

    @property
    def input_files(self) -> tuple[Path, ...]:
        """Every file of real inputs, whichever versions it fits."""
        return tuple(self.settings.get("inputs", ()))

    @input_files.setter
    def input_files(self, paths: Iterable[Path]) -> None:
        self.settings["inputs"] = tuple(paths)

    def remove_inputs(self, path: Path) -> None:
        self.input_files = [other for other in self.input_files if other != path]
        self.discard(path)

    @property
    def inputs(self) -> tuple[Path, ...]:
        """The real inputs that fit the chosen version."""
        return tuple(self.sizes["inputs"])

    @property
    def target_source(self) -> str | Path | None:
        """A preset's name, or an uploaded file."""
        source: str | Path | None = self.settings.get("target")
        return source

    @target_source.setter
    def target_source(self, source: str | Path | None) -> None:
        self.settings["target"] = source

    def symbols(self, model: Model) -> list[str]:
        """The names of the model's dynamic input axes."""
        return self.cached(symbol_names, model)

    def sizes_for(self, model: Model, fixed: Mapping[str, int] | None = None) -> Mapping[str, Any]:
        """The `dims` and `inputs` keywords of the library, with only what fits this model.

        `fixed` are sizes that overrule the chosen ones.
        """
        dims = {**self._dims_for(model), **(fixed or {})}
        return {"dims": dims, "inputs": tuple(self.fitted_inputs(model, dims).used.values())}

    def fitted_inputs(self, model: Model, dims: Mapping[str, int]) -> FittedInputs:
        if not self.input_files:
            return FittedInputs({}, {})
        renaming = self._new_names(model), self.folder, self.store.require_room
        return self.cached(fit_inputs, model, self.input_files, dims, *renaming)

    def renamed(self, arrays: Path, model: Model) -> Path:
        """What to read for the user's arrays, since an edit may have renamed the model's inputs."""
        renaming = self._new_names(model), self.folder, self.store.require_room
        return self.cached(with_new_names, StampedPath.of(arrays), *renaming)

    def set_dim(self, name: str, size: int | None) -> None:
        """A renamed axis is still one axis, so its size is stored under its first name."""
        earlier = [old for old, new in self._new_names(self.model).items() if new == name]
        for each in (*earlier, name):
            self.dims.pop(each, None)
        if size is not None:
            self.dims[earlier[0] if earlier else name] = size

    def _dims_for(self, model: Model) -> dict[str, int]:
        names = self._new_names(model)
        renamed = {new: self.dims[old] for old, new in names.items() if old in self.dims}
        # A size that was set under the new name is the later one.
        chosen = renamed | {name: size for name, size in self.dims.items() if name not in names}
        return {name: chosen[name] for name in self.symbols(model) if name in chosen}

    def _new_names(self, model: Model) -> dict[str, str]:
        version = next((each for each in self.versions if each.model is model), None)
        return self.cached(new_names, version) if version else {}

    @property
    def sizes(self) -> Mapping[str, Any]:
        return self.sizes_for(self.model)

    def cached(self, function: Callable[..., Value], /, *args: Any, **kwargs: Any) -> Value:
        """Call a quick function once, in the server. Slow ones belong in `run_job`."""
        key = call_key(function, args, kwargs)
        result: Value = self._results.get(key, lambda: function(*args, **kwargs))
        return result


def _is_copy(first: Model, second: Model) -> bool:
    """A job hands back a copy of the model that it was given."""

    def contents(model: Model) -> object:
        return structure_hash(model), model.opsets, [tensor.data for tensor in model.tensors()]

    return first is second or contents(first) == contents(second)
