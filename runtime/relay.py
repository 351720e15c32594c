"""Runs several models in turn inside the child, so that what passes between them stays there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from graphwright.runtime import host


@dataclass(frozen=True)
class Leg:
    recipe: host.Recipe
    inputs: tuple[str, ...]
    stays_loaded: bool
    """So that its random generators run on from one call to the next."""
    unconverted: frozenset[str]
    """Outputs for later legs, of a type that NumPy lacks, such as bfloat16 or float8."""

    def run(self, values: Mapping[str, Any]) -> dict[str, Any]:
        feed = {name: values[name] for name in self.inputs if name in values}
        if self.unconverted:
            return host.run_without_numpy(self.recipe, feed, self.unconverted)
        return host.run(self.recipe, feed)


def run_legs(legs: Sequence[Leg], feed: Mapping[str, Any], wanted: Sequence[str]) -> dict[str, Any]:
    last_reader = {name: leg for leg in legs for name in leg.inputs}
    returned, values = set(wanted), dict(feed)
    for leg in legs:
        try:
            values |= leg.run(values)
        except host.RunError as error:
            raise host.RunError(f"{leg.recipe.key}: {error}") from error
        if not leg.stays_loaded:
            host.release(leg.recipe)
        for name in leg.inputs:
            if last_reader[name] is leg and name not in returned:
                values.pop(name, None)
    return {name: values[name] for name in wanted}
