"""Downloads a model from the Hugging Face hub, by `hf://OWNER/REPO/PATH` or by its web address."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self
from urllib.parse import quote

import huggingface_hub
from huggingface_hub.constants import HF_HOME
from huggingface_hub.errors import GatedRepoError, HfUriError, RepositoryNotFoundError

from graphwright.core.errors import InputError, one_line
from graphwright.core.progress import report_progress

_LOG_IN = "log in with `hf auth login`, or set HF_TOKEN"


@dataclass(frozen=True)
class HubFile:
    repository: str
    path: PurePosixPath
    revision: str | None = None

    @classmethod
    def parse(cls, address: str) -> Self:
        misread = InputError(
            f"{address!r} should read hf://OWNER/REPO/PATH or hf://OWNER/REPO@REVISION/PATH, "
            "or be the web address of a model's file"
        )
        try:
            found = huggingface_hub.parse_hf_uri(address)
        except HfUriError as error:
            raise misread from error
        parts = found.path_in_repo.split("/")
        if found.type != "model" or any(p in ("", ".", "..") or "\\" in p for p in parts):
            raise misread
        revision = None if found.revision == "main" else found.revision
        return cls(found.id, PurePosixPath(*parts), revision)

    def download(self) -> Path:
        return self.download_sibling(self.path.name)

    def download_sibling(self, name: str) -> Path:
        path = str(self.path.parent / name)
        report_progress(f"Downloading {name}")
        # Plain files, not the cache's links, so that external data lies beside its model.
        at_revision = f"@{quote(self.revision, safe='')}" if self.revision else ""
        folder = Path(HF_HOME, "graphwright", self.repository + at_revision)
        failed = f"cannot download {path} from {self.repository}"
        try:
            return Path(
                huggingface_hub.hf_hub_download(
                    self.repository, path, revision=self.revision, local_dir=folder
                )
            )
        except GatedRepoError as error:
            advice = f"accept its terms on its page, and then {_LOG_IN}"
            raise InputError(f"{failed}: the model is gated; {advice}") from error
        except RepositoryNotFoundError as error:
            advice = f"if it is private, {_LOG_IN}"
            raise InputError(f"{failed}: there is no such model; {advice}") from error
        except Exception as error:  # The hub's client raises its HTTP library's errors too.
            raise InputError(f"{failed}: {one_line(error, 160)}") from error
