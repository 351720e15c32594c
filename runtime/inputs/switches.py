"""Settings of the inputs that choose between a model's branches, which chance would miss."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product

import numpy as np

from graphwright.core import dtypes
from graphwright.core.model import Model
from graphwright.runtime.inputs.supplied import Trial

_MOST_SETTINGS = 16


def untried_settings(model: Model, flags: Sequence[str], tried: Sequence[Trial]) -> Iterator[Trial]:
    """The first of the `tried` inputs again, under each setting of the switches that none had."""
    first = tried[0]
    choices = {**dict.fromkeys(flags, (0, 1)), **_selectors(model, first)}
    names = [name for name in choices if first.feed[name].size]
    seen = {tuple(_first_element(trial, name) for name in names) for trial in tried}
    settings = (each for each in product(*(choices[name] for name in names)) if each not in seen)
    for setting in islice(settings, _MOST_SETTINGS):
        changed = {
            name: np.full_like(first.feed[name], value)
            for name, value in zip(names, setting, strict=True)
            if value != _first_element(first, name)
        }
        words = (f"{name}={str(value.item(0)).lower()}" for name, value in changed.items())
        yield Trial(f"the first set with {', '.join(words)}", {**first.feed, **changed})


def _first_element(trial: Trial, name: str) -> int | None:
    return int(trial.feed[name].item(0)) if trial.feed[name].size else None


def _selectors(model: Model, trial: Trial) -> Mapping[str, Sequence[int]]:
    """For each input of one integer that is tested for equality: its value, and those tested."""
    integers = (port.name for port in model.required_inputs if port.dtype in dtypes.INTEGERS)
    singles = {name for name in integers if trial.feed[name].size == 1}
    values: dict[str, list[int]] = {}
    for node in model.nodes.values() if singles else ():
        if node.op != "Equal" or len(node.inputs) != 2:
            continue
        for name, other in (node.inputs, node.inputs[::-1]):
            tested = model.constants.get(other)
            if name in singles and tested is not None and tested.size == 1:
                own = trial.feed[name].item(0)
                values.setdefault(name, [own]).append(tested.numpy().item(0))
    return {name: list(dict.fromkeys(each)) for name, each in values.items()}
