"""Runs several models in turn inside the child, so that what passes between them stays there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from graphwright.runtime import host
from graphwright.runtime.errors import RunError


@dataclass(frozen=True)
class Stage:
    """One model of several that run in turn."""

    spec: host.SessionSpec
    inputs: tuple[str, ...]
    stays_loaded: bool
    """So that its random generators run on from one call to the next."""
    unconverted: frozenset[str]
    """Outputs for later stages, of a type that NumPy lacks, such as bfloat16 or float8."""

    def run(self, values: Mapping[str, Any]) -> dict[str, Any]:
        feed = {name: values[name] for name in self.inputs if name in values}
        if self.unconverted:
            return host.run_without_numpy(self.spec, feed, self.unconverted)
        return host.run(self.spec, feed)


def run_stages(
    stages: Sequence[Stage], feed: Mapping[str, Any], wanted: Sequence[str]
) -> dict[str, Any]:
    last_reader = {name: stage for stage in stages for name in stage.inputs}
    returned, values = set(wanted), dict(feed)
    for stage in stages:
        try:
            values |= stage.run(values)
        except RunError as error:
            raise RunError(f"{stage.spec.key}: {error}") from error
        if not stage.stays_loaded:
            host.release(stage.spec)
        for name in stage.inputs:
            if last_reader[name] is stage and name not in returned:
                values.pop(name, None)
    return {name: values[name] for name in wanted}
