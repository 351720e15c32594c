"""Keeps Python's cycle collector from rescanning a large graph while it is being built."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused() -> Iterator[None]:
    """Nodes hold no cycles, so scanning them frees nothing and makes time superlinear."""
    was_enabled = gc.isenabled()
    if was_enabled:  # Or two threads could leave it off for good.
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
