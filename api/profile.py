"""`graphwright.profile`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, TypeVar

from graphwright.analysis.cost import Costs
from graphwright.analysis.sized import SizedModel
from graphwright.core.errors import InputError
from graphwright.core.io.load import Source, load
from graphwright.core.model import Address, Model, NodeId
from graphwright.runtime.decoding.decoder import Decoder
from graphwright.runtime.decoding.recognition import why_unsupported
from graphwright.runtime.decoding.speed import DecodingSpeed, require_context, time_decoding
from graphwright.runtime.inputs.sizes import Dims, Shapes, Sizes
from graphwright.runtime.inputs.supplied import Inputs
from graphwright.runtime.profiling import KernelTime, node_seconds, profile_kernels
from graphwright.runtime.providers import CPU, short_name
from graphwright.runtime.session import RunError
from graphwright.runtime.timing import BUSY, Timing, time_models

_MOST_THREADS = 1024

Amount = TypeVar("Amount", int, float)


@dataclass(frozen=True)
class Totals:
    """Of some nodes. An amount is None if it is known for none of them."""

    nodes: int
    flops: int | None
    parameters: int | None
    output_bytes: int | None
    seconds: float | None


@dataclass(frozen=True)
class DeployedTimes:
    """A model's times as ONNX Runtime runs it for users, with its own optimizations on."""

    timing: Timing
    """Taken without the profiler, which has a cost of its own."""
    kernels: tuple[KernelTime, ...]
    """Dearest first. The profiler gives their shares, and they add up to the median latency."""
    seconds: Mapping[NodeId, float]
    """The kernels' time, shared among the nodes that they stand for."""
    provider: str
    threads: int
    decoding: DecodingSpeed | None = None
    """Of a decoder that generates text."""
    why_not_decoded: str | None = None

    @property
    def total(self) -> float:
        return self.timing.latency.median

    @property
    def added_seconds(self) -> float:
        """Of the kernels that stand for no node, such as conversions of layout."""
        return sum(kernel.seconds for kernel in self.kernels if not kernel.nodes)

    @property
    def notes(self) -> list[str]:
        spreads = [self.timing.latency, *([self.decoding.step] if self.decoding else ())]
        notes = [BUSY] if any(spread.is_disturbed for spread in spreads) else []
        if self.why_not_decoded:
            notes.append(self.why_not_decoded)
        if self.provider != CPU:
            taken = sum(kernel.provider == self.provider for kernel in self.kernels)
            notes.append(
                f"{self.provider} runs {taken:,} of {len(self.kernels):,} kernels; the shares are "
                "of the time that the CPU spends on each, which is little if a device works alone"
            )
        return notes


@dataclass(frozen=True)
class ProfileResult:
    """A node of the main graph includes what runs inside it, in its bodies or its function."""

    costs: Costs = field(repr=False)
    times: DeployedTimes | None = field(repr=False)
    sizes: Sizes
    operators: Mapping[str, tuple[NodeId, ...]] = field(repr=False)
    """The main graph's nodes, less those that only store a constant."""
    addresses: Mapping[NodeId, Address] = field(repr=False)

    @property
    def seconds(self) -> Mapping[NodeId, float]:
        return self.times.seconds if self.times else {}

    @property
    def notes(self) -> list[str]:
        return [*self.costs.notes, *(self.times.notes if self.times else ())]

    def totals(self, nodes: Iterable[NodeId]) -> Totals:
        costs = {node: self.costs.nodes[node] for node in nodes}
        return Totals(
            len(costs),
            _sum_of_known(cost.flops for cost in costs.values()),
            _sum_of_known(cost.parameters for cost in costs.values()),
            _sum_of_known(cost.output_bytes for cost in costs.values()),
            _sum_of_known(self.seconds.get(node) for node in costs),
        )

    def by_operator(self) -> dict[str, Totals]:
        """Dearest first."""
        found = {op: self.totals(nodes) for op, nodes in self.operators.items()}
        ranked = sorted(found, key=lambda op: (-(found[op].seconds or 0), -(found[op].flops or 0)))
        return {op: found[op] for op in ranked}

    def to_json(self) -> dict[str, object]:
        op_of = {node: op for op, nodes in self.operators.items() for node in nodes}
        return {
            "nodes": [
                {
                    "node": address,
                    "op": op_of[node],
                    "flops": self.costs.nodes[node].flops,
                    "parameters": self.costs.nodes[node].parameters,
                    "output_bytes": self.costs.nodes[node].output_bytes,
                    "seconds": self.seconds.get(node),
                }
                for node, address in self.addresses.items()
            ],
            "operators": {op: asdict(totals) for op, totals in self.by_operator().items()},
            "flops": self.costs.flops,
            "flops_unknown": len(self.costs.unknown),
            "parameters": self.costs.parameters,
            "seconds": self.times.total if self.times else None,
            "sizes": self.sizes.to_json(),
            "notes": self.notes,
        } | (self._times_json(self.times) if self.times else {})

    def _times_json(self, times: DeployedTimes) -> dict[str, object]:
        kernels = [
            {
                "op": kernel.op,
                "provider": kernel.provider,
                "seconds": kernel.seconds,
                "nodes": [self.addresses[node] for node in kernel.nodes if node in self.addresses],
            }
            for kernel in times.kernels
        ]
        return times.timing.to_json() | {
            "provider": times.provider,
            "threads": times.threads,
            "kernels": kernels,
            "decoding": times.decoding and times.decoding.to_json(),
            "added_seconds": times.added_seconds,
        }


def _sum_of_known(amounts: Iterable[Amount | None]) -> Amount | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known[1:], known[0]) if known else None


def profile(
    model: Source,
    *,
    measure: bool = True,
    dims: Dims = None,
    shapes: Shapes = None,
    inputs: Inputs = (),
    provider: str = CPU,
    threads: int = 0,
    context: int | None = None,
) -> ProfileResult:
    """Each node's FLOPs, parameters and output bytes and, with `measure`, its time.

    `threads=0` leaves their number to ONNX Runtime. A decoder also generates text, after a prompt
    of `context` tokens.
    """
    if not 0 <= threads <= _MOST_THREADS:
        raise InputError(f"the number of threads must be from 0 to {_MOST_THREADS}, not {threads}")
    if not measure and (short_name(provider) != CPU or threads):
        raise InputError("--provider and --threads cannot go with --no-measure")
    if not measure and context is not None:
        raise InputError("--context cannot go with --no-measure")
    opened = load(model)
    if measure:
        opened.require_onnx("time")
        require_context(context, opened)
    found = SizedModel(opened, dims, shapes, inputs, run="if quick")
    times = None
    if measure:
        try:
            times = _measured(found, short_name(provider), threads)
            times = _with_decoding(times, opened, context)
        except RunError as error:
            raise RunError(
                f"cannot time {opened.name}: {error}; --no-measure gives the other figures"
            ) from error
    nodes = [node for node in opened.graph.nodes if opened.computes(node)]
    operators = defaultdict(list)
    for node in nodes:
        operators[node.op].append(node.id)
    return ProfileResult(
        found.costs,
        times,
        found.sizes,
        {op: tuple(ids) for op, ids in operators.items()},
        {node.id: opened.address(node.id) for node in nodes},
    )


def _measured(sized: SizedModel, provider: str, threads: int) -> DeployedTimes:
    model = sized.model
    how: dict[str, Any] = {"dims": sized.dims, "shapes": sized.shapes, "inputs": sized.inputs}
    (timing,) = time_models([model], providers=[provider], threads=threads, memory=True, **how)
    profiled = profile_kernels(model, provider=provider, threads=threads, **how)
    # The profiler counts whole microseconds, and a tiny kernel may take none.
    ticks = [replace(kernel, seconds=max(kernel.seconds, 1e-7)) for kernel in profiled]
    scale = timing.latency.median / (sum(k.seconds for k in ticks if not k.is_inner) or 1)
    kernels = [replace(kernel, seconds=kernel.seconds * scale) for kernel in ticks]
    flops = {node: cost.flops for node, cost in sized.costs.nodes.items()}
    outer = sorted((k for k in kernels if not k.is_inner), key=lambda kernel: -kernel.seconds)
    seconds = node_seconds(model, kernels, flops)
    return DeployedTimes(timing, tuple(outer), seconds, provider, threads)


def _with_decoding(times: DeployedTimes, model: Model, context: int | None) -> DeployedTimes:
    if (decoder := Decoder.of(model)) is None:
        return replace(times, why_not_decoded=why_unsupported(model))
    try:
        (speed,) = time_decoding(
            [model], decoder, context, threads=times.threads, providers=[times.provider]
        )
    except RunError as error:
        return replace(times, why_not_decoded=f"decoding could not be timed: {error}")
    return replace(times, decoding=speed)
