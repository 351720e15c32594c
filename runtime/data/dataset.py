"""What reading a user's data gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from graphwright.core.dtypes import Array
from graphwright.core.errors import InputError
from graphwright.runtime.inputs.supplied import Feed, Trial


class Sound(NamedTuple):
    waveform: Array
    rate: int


Preview = Array | str | Sound
"""A sample as a person can check it: the pixels before scaling, the tokens, or the sound."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Samples of a user's data, as a model is fed them."""

    trials: Mapping[int, Trial]
    """By their place in the data. A label says where its sample came from."""
    available: int
    """How many the data holds, which may be more than were read."""
    notes: tuple[str, ...] = ()
    """How the samples were prepared, and what was passed over."""
    previews: Mapping[int, Preview] = field(default_factory=dict)

    @property
    def feeds(self) -> dict[int, Feed]:
        return {place: trial.feed for place, trial in self.trials.items()}


def spread(available: int, limit: int) -> list[int]:
    """At most `limit` places, evenly apart, since data is often sorted by class or by length."""
    if not available:
        raise InputError("the data holds no samples")
    count = min(available, limit)
    return [index * available // count for index in range(count)]
