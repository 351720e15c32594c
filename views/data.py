"""What a model will be fed, in a form that a person can check."""

from dataclasses import dataclass

import numpy as np

from graphwright.core import dtypes
from graphwright.core.model import Model
from graphwright.core.units import counted
from graphwright.passes.data_options import DataOptions
from graphwright.runtime.data.dataset import Preview, spread

_MOST_PICTURES, _MOST_OTHERS, _MOST_INPUTS = 4, 2, 4


@dataclass(frozen=True)
class DataPreview:
    count: str
    """As "128 samples"."""
    samples: tuple[tuple[str, Preview], ...]
    """A few of them, each with its label. Arrays have no preview."""
    inputs: tuple[str, ...]
    """A line for each input of the first sample: its type, its shape and its range."""
    notes: tuple[str, ...]


def preview_data(options: DataOptions, model: Model) -> DataPreview | None:
    if (dataset := options.dataset(model)) is None:
        return None
    shown = [(dataset.trials[place].label, each) for place, each in dataset.previews.items()]
    if shown:
        most = _MOST_PICTURES if isinstance(shown[0][1], np.ndarray) else _MOST_OTHERS
        shown = [shown[index] for index in spread(len(shown), most)]
    feed = next(iter(dataset.feeds.values()))
    inputs = [_describe(name, np.asarray(value)) for name, value in feed.items()]
    if more := inputs[_MOST_INPUTS:]:
        inputs[_MOST_INPUTS:] = [f"and {counted(len(more), 'more input')}"]
    count = counted(dataset.available, "sample")
    return DataPreview(count, tuple(shown), tuple(inputs), dataset.notes)


def _describe(name: str, array: dtypes.Array) -> str:
    text = f"{name}: {dtypes.describe_type(dtypes.onnx_type(array.dtype), array.shape)}"
    if not array.size or array.dtype.kind not in "iuf":
        return text
    return f"{text} from {array.min():.5g} to {array.max():.5g}"
