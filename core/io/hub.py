"""Downloads `hf://OWNER/REPO/PATH` from the Hugging Face hub."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

import huggingface_hub
from huggingface_hub.constants import HF_HOME

from graphwright.core.errors import InputError, one_line
from graphwright.core.progress import report_progress


@dataclass(frozen=True)
class HubFile:
    repository: str
    path: PurePosixPath

    @classmethod
    def parse(cls, address: str) -> Self:
        parts = address.partition("://")[2].split("/")
        if len(parts) < 3 or any(part in ("", ".", "..") or "\\" in part for part in parts):
            raise InputError(f"{address!r} should read hf://OWNER/REPO/PATH")
        return cls("/".join(parts[:2]), PurePosixPath(*parts[2:]))

    def download(self) -> Path:
        return self.download_sibling(self.path.name)

    def download_sibling(self, name: str) -> Path:
        path = str(self.path.parent / name)
        report_progress(f"Downloading {name}")
        # Plain files, not the cache's links, so that external data lies beside its model.
        folder = Path(HF_HOME, "graphwright", self.repository)
        try:
            return Path(huggingface_hub.hf_hub_download(self.repository, path, local_dir=folder))
        except Exception as error:  # The hub's client raises its HTTP library's errors too.
            raise InputError(
                f"cannot download {path} from {self.repository}: {one_line(error, 160)}"
            ) from error
