"""The options of every pass and check that takes a user's data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from graphwright.core.errors import InputError, unknown_name
from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.passes.contract import FilePath, SizeOptions
from graphwright.passes.options import always, option
from graphwright.runtime.data.dataset import Dataset
from graphwright.runtime.data.preprocessing import PRESETS, numbers
from graphwright.runtime.data.reading import Data, Preparation, read_data
from graphwright.runtime.inputs.sizes import given_sizes

DEFAULT_SAMPLES = 32
HIGHEST_RATE = 768_000
Numbers = str | float | Sequence[float]


def _names_config(text: str) -> bool:
    return text.casefold().endswith(".json")


@dataclass(frozen=True, kw_only=True)
class DataOptions(SizeOptions):
    """Where real samples lie, and how they become a model's inputs."""

    data: Data | None = option(
        None,
        "Real inputs: a file, a folder or a zip of arrays, pictures, text or sound.",
        metavar="PATH",
        reads=always,
    )
    preprocess: str | FilePath | None = option(
        None,
        f"For pictures or sound: {', '.join(PRESETS)}, or a preprocessor_config.json.",
        metavar="PRESET|FILE",
        reads=_names_config,
    )
    mean: Numbers | None = option(None, "Subtract this from each channel.", metavar="R,G,B")
    std: Numbers | None = option(None, "Then divide by this.", metavar="R,G,B")
    bgr: bool = option(False, "Feed the channels as blue, green, red.")
    tokenizer: str | FilePath | None = option(
        None, "For text: the model's tokenizer.json.", metavar="FILE", reads=always
    )
    sample_rate: int | None = option(None, "Resample sound to this rate.", metavar="HZ")
    max_samples: int = option(DEFAULT_SAMPLES, "The most samples to use.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("mean", "std"):  # As text, they are the same in a flag and in a recipe.
            if (written := getattr(self, name)) is not None:
                object.__setattr__(self, name, ",".join(map(repr, numbers(written))))

    def validate(self) -> None:
        super().validate()
        if self.max_samples < 1:
            raise InputError("the number of samples must be at least 1")
        if self.data is None and (self.preprocess or self.tokenizer or self._changes):
            raise InputError("the options that prepare pictures, text or sound need --data")
        if self.sample_rate is not None and not 0 < self.sample_rate <= HIGHEST_RATE:
            raise InputError(f"the sample rate must be from 1 to {HIGHEST_RATE:,}")
        name = self.preprocess
        if isinstance(name, str) and not _names_config(name) and name.casefold() not in PRESETS:
            error = unknown_name("preset", name, PRESETS)
            raise InputError(
                f"{error} (the presets are {', '.join(PRESETS)}; or give a .json file)"
            )

    def dataset(self, model: Model) -> Dataset | None:
        """At most `max_samples`, spread evenly over the data. None if no data was given."""
        if self.data is None:
            return None
        report_progress("Reading the data")
        given = given_sizes(model, self.dims, self.shapes)
        how = Preparation(given, self.preprocess, self.tokenizer, self._changes)
        return read_data(model, self.data, self.max_samples, how)

    @property
    def _changes(self) -> dict[str, Any]:
        changes = {
            "mean": self.mean and numbers(self.mean),
            "std": self.std and numbers(self.std),
            "is_bgr": self.bgr,
            "sample_rate": self.sample_rate,
        }
        return {name: value for name, value in changes.items() if value}
