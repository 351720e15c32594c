"""The options of every pass and check that takes a user's data."""

from dataclasses import dataclass

from graphwright.core.errors import InputError
from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.passes.options import Options, always, option
from graphwright.runtime.data.reading import Data, Dataset, read_data

DEFAULT_SAMPLES = 32


@dataclass(frozen=True, kw_only=True)
class DataOptions(Options):
    """Where real samples lie, and how they become a model's inputs."""

    data: Data | None = option(
        None,
        "Real inputs: an .npz or .npy of stacked samples, a folder of one file for each sample, "
        "or test_data_set_N folders.",
        metavar="PATH",
        reads=always,
    )
    max_samples: int = option(DEFAULT_SAMPLES, "The most samples to use.")

    def validate(self) -> None:
        super().validate()
        if self.max_samples < 1:
            raise InputError("the number of samples must be at least 1")

    def dataset(self, model: Model) -> Dataset | None:
        """At most `max_samples`, spread evenly over the data. None if no data was given."""
        if self.data is None:
            return None
        report_progress("Reading the data")
        return read_data(model, self.data, self.max_samples)
