"""One pair of tensors from close by: both histograms, and the elements that differ most."""

from dataclasses import dataclass

import numpy as np

from graphwright.analysis.layerwise.recording import Recording, recordings
from graphwright.analysis.layerwise.result import LayerError
from graphwright.analysis.layerwise.values import without_specials
from graphwright.core.dtypes import Array
from graphwright.core.model import Model
from graphwright.runtime.compare.metrics import MASKED
from graphwright.runtime.inputs.supplied import Trial
from graphwright.runtime.providers import CPU
from graphwright.runtime.session import Session

_BINS = 60
_MOST_ELEMENTS = 12


@dataclass(frozen=True)
class ElementPair:
    index: tuple[int, ...]
    """In A's layout."""
    a: float
    b: float


@dataclass(frozen=True)
class TensorDetail:
    shape_a: tuple[int, ...]
    shape_b: tuple[int, ...]
    edges: tuple[float, ...]
    counts_a: tuple[int, ...]
    """NaNs, infinities and masks are in neither histogram."""
    counts_b: tuple[int, ...]
    worst: tuple[ElementPair, ...]


def inspect_layer(
    a: Model, b: Model, trial: Trial, layer: LayerError, provider: str = CPU
) -> TensorDetail:
    """Runs both models again, as far as the layer. B runs on `provider`."""

    def start_b(part: Model) -> Session:
        return Session(part, provider=provider)

    sides = recordings(a, b, trial, {layer.tensor: layer.tensor_b}, Session, start_b)
    want, as_run = map(_last_value, sides)
    got = layer.partner.to_first(as_run, want.shape)
    ordinary = [v[np.isfinite(v) & (v > MASKED)].astype(np.float64) for v in (want, got)]
    edges = np.histogram_bin_edges(np.concatenate(ordinary), _BINS)
    counts_a, counts_b = (tuple(np.histogram(v, edges)[0].tolist()) for v in ordinary)
    worst = _worst_elements(want, got) if want.shape == got.shape else ()
    return TensorDetail(want.shape, as_run.shape, tuple(edges.tolist()), counts_a, counts_b, worst)


def _last_value(side: Recording) -> Array:
    (name,) = side.outputs
    return side.real(name, side.run([name], {})[name])


def _worst_elements(want: Array, got: Array) -> tuple[ElementPair, ...]:
    with np.errstate(all="ignore"):
        gaps = np.abs(np.subtract(*without_specials(want, got))).reshape(-1)
    gaps[np.isnan(gaps)] = np.inf
    count = min(_MOST_ELEMENTS, int(np.count_nonzero(gaps)))
    largest = np.argpartition(-gaps, count - 1)[:count].tolist() if count else []
    return tuple(
        ElementPair(
            tuple(map(int, np.unravel_index(place, want.shape))),
            float(want.ravel()[place]),
            float(got.ravel()[place]),
        )
        for place in sorted(largest, key=lambda place: (-gaps[place], place))
    )
