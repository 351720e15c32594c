"""Finds a decoder's inputs and outputs, as Optimum and onnxruntime-genai name them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from graphwright.core import dtypes
from graphwright.core.model import Model, Port
from graphwright.core.shapes.fact import NOTHING_KNOWN, Fact
from graphwright.core.shapes.infer import infer_shapes
from graphwright.runtime.decoding.decoder import CacheEntry, Decoder
from graphwright.runtime.inputs.roles import MOVES_FIRST_INPUT, Kind, find_roles
from graphwright.runtime.session import RunError, Session

_PAST = re.compile(r"past(_key_values?(?![a-z]))?", re.IGNORECASE)
_PRESENT = re.compile(r"present(_key_values?(?![a-z]))?|new_past(_key_values?)?", re.IGNORECASE)
_CROSS_ATTENTION = re.compile(r"encoder|cross", re.IGNORECASE)
_SEGMENTS = re.compile(r"token_?type", re.IGNORECASE)
_LEAST_VOCABULARY = 0.9
"""The logits over the rows of the embedding table, either of which may have been rounded up."""
_PROBE_LENGTH = 8
_MOST_LOOKAHEAD = 0.1
"""The effect of later tokens over that of earlier ones. Dynamic quantization makes it above 0."""

_known: WeakKeyDictionary[Model, Decoder | None] = WeakKeyDictionary()


class _UnsupportedError(Exception):
    """Why a model cannot be driven as a decoder."""


def recognise(model: Model) -> Decoder | None:
    if model not in _known:
        found = interface_of(model)
        _known[model] = found if found and (found.cache or _is_causal(model, found)) else None
    return _known[model]


def interface_of(model: Model) -> Decoder | None:
    """How to drive a model that is known to be a decoder, such as a version of one."""
    try:
        return _read_interface(model)
    except _UnsupportedError:
        return None


def common_interface(decoder: Decoder, other: Model) -> Decoder | None:
    """One that also drives another model, which may have fixed the batch or the length."""
    own = interface_of(other)
    if own is None or (own.types, own.cache) != (decoder.types, decoder.cache):
        return None
    if own.logits != decoder.logits:
        return None
    return replace(decoder, rows=own.rows or decoder.rows, length=own.length or decoder.length)


def why_unsupported(model: Model) -> str | None:
    """For a model that has a cache and still cannot be driven, a sentence that says why."""
    if not any(_is_cache(port) for port in model.required_inputs):
        return None
    try:
        _read_interface(model)
    except _UnsupportedError as error:
        return f"{model.name} has a cache, but is not run as a decoder: {error}"
    return None


def _is_cache(port: Port) -> bool:
    return bool(_PAST.search(port.name)) and len(port.shape or ()) >= 3


def _read_interface(model: Model) -> Decoder:
    ports = model.required_inputs
    if any(_CROSS_ATTENTION.search(port.name) for port in ports):
        raise _UnsupportedError("attention to an encoder's output is not supported")
    matrices = [p for p in ports if p.dtype in dtypes.INTEGERS and len(p.shape or ()) == 2]
    if model.is_plain or not matrices:
        raise _UnsupportedError("no input takes token ids as [batch, sequence]")
    facts = infer_shapes(model)
    roles = find_roles(model, facts)

    def first(kind: Kind, rank: int | None = 2) -> Port | None:
        fitting = (p for p in ports if p.shape is not None and rank in (None, len(p.shape)))
        return next((port for port in fitting if roles[port.name].kind is kind), None)

    segments = next((port for port in matrices if _SEGMENTS.search(port.name)), None)
    tokens = next((p for p in matrices if roles[p.name].kind is Kind.DATA and p != segments), None)
    if tokens is None or tokens.shape is None:
        raise _UnsupportedError("no input takes token ids as [batch, sequence]")
    table = min((n for n in roles[tokens.name].tables if isinstance(n, int)), default=None)
    logits, vocabulary = _logits(model, facts, table, tokens)
    cache = tuple(_cache_entries(model, facts, tokens))
    mask, positions = first(Kind.MASK), first(Kind.POSITIONS)
    switch = first(Kind.FLAG, rank=None) if cache else None
    known = {p.name for p in (tokens, mask, positions, segments, switch) if p}
    known.update(entry.past for entry in cache)
    if other := next((port.name for port in ports if port.name not in known), None):
        raise _UnsupportedError(f"its input {other!r} does not follow from the tokens")
    rows, length = (dim if isinstance(dim, int) else None for dim in tokens.shape)
    if cache and length is not None:
        raise _UnsupportedError(f"the length of {tokens.name!r} is fixed, so it reads no prompt")
    lookups = roles[positions.name].tables if positions else ()
    judged = {logits, *(entry.present for entry in cache)}
    return Decoder(
        tokens.name,
        logits,
        vocabulary,
        {port.name: np.dtype(dtypes.numpy_type(port.dtype)) for port in ports},
        mask=mask.name if mask else None,
        positions=positions.name if positions else None,
        segments=segments.name if segments else None,
        cache=cache,
        cache_switch=switch.name if switch else None,
        switch_shape=(1,) * len(switch.shape or ()) if switch else (1,),
        rows=rows,
        length=length,
        most_positions=min((n for n in lookups if isinstance(n, int)), default=None),
        other_outputs=tuple(port.name for port in model.graph.outputs if port.name not in judged),
    )


def _logits(
    model: Model, facts: Mapping[str, Fact], table: int | None, tokens: Port
) -> tuple[str, int]:
    """The output that has a score for each token of the vocabulary, and their number."""
    outputs = sorted(model.graph.outputs, key=lambda port: "logits" not in port.name.lower())
    for port in outputs:
        shapes = [facts.get(port.name, NOTHING_KNOWN).shape or (), port.shape or ()]
        shape = next((s for s in shapes if len(s) == 3 and isinstance(s[2], int)), None)
        if shape is None or port.dtype not in dtypes.FLOATS or _PRESENT.search(port.name):
            continue
        length, width = shape[1:]
        assert isinstance(width, int)
        if "logits" in port.name.lower():
            is_vocabulary = table is None or width >= _LEAST_VOCABULARY * table
        else:
            is_vocabulary = width == table and "hidden" not in port.name.lower()
        if not is_vocabulary:
            continue
        if length == 1 and tokens.shape and tokens.shape[1] != 1:
            raise _UnsupportedError(f"{port.name!r} has the logits of the last token only")
        if _is_normalised(model, port.name):
            raise _UnsupportedError(f"{port.name!r} holds probabilities, not logits")
        return port.name, min(width, table or width)
    raise _UnsupportedError("no output has logits as [batch, sequence, vocabulary]")


def _is_normalised(model: Model, name: str) -> bool:
    """Whether a Softmax makes it. After a second one, any two predictions would look alike."""
    producers = {output: node for node in model.nodes.values() for output in node.outputs}
    pending, seen = [name], {name}
    while pending:
        if (node := producers.get(pending.pop())) is None:
            continue
        if node.op in ("Softmax", "Sigmoid"):
            return True
        sources = {node.input(0)} if node.op in MOVES_FIRST_INPUT else set()
        if node.op == "If":
            branches = (model.graphs[body] for body in node.bodies.values())
            sources = {
                port.name
                for branch in branches
                for port, output in zip(branch.outputs, node.outputs, strict=False)
                if output in seen
            }
        pending += sources - seen
        seen |= sources
    return False


def _cache_entries(model: Model, facts: Mapping[str, Fact], tokens: Port) -> Iterator[CacheEntry]:
    presents = {
        _words(_PRESENT, port.name): port.name
        for port in model.graph.outputs
        if _PRESENT.search(port.name)
    }
    for port in filter(_is_cache, model.required_inputs):
        present = presents.get(_words(_PAST, port.name))
        if present is None:
            raise _UnsupportedError(f"no output extends its input {port.name!r}")
        if port.dtype not in (dtypes.FLOAT, dtypes.FLOAT16, dtypes.DOUBLE):
            raise _UnsupportedError(f"a cache of {dtypes.type_name(port.dtype)} is not supported")
        shape = list(port.shape or ())
        if not isinstance(shape[-1], int):
            shape[-1] = _head_size(model, facts, port) or shape[-1]
        batch_axis = 1 if len(shape) == 5 else 0  # Keys and values may be stacked in front.
        batch = str(shape[batch_axis])
        is_batch = batch == str((tokens.shape or ())[0]) or not re.search(r"head|\*", batch)
        open_axes = [n for n, dim in enumerate(shape) if not isinstance(dim, int)]
        lengths = [axis for axis in open_axes if axis != batch_axis]
        if len(lengths) != 1 or not is_batch:
            raise _UnsupportedError(
                f"{port.name!r} must have one axis for the batch, one that grows with the text, "
                "and fixed sizes on the others"
            )
        sizes = [dim if isinstance(dim, int) else 0 for dim in shape]
        sizes[batch_axis] = 1
        yield CacheEntry(port.name, present, tuple(sizes), batch_axis, lengths[0])


def _words(prefix: re.Pattern[str], name: str) -> tuple[str, ...]:
    """What tells one entry from the others: "past_key_0" and "present.0.key" give the same."""
    return tuple(sorted(re.findall(r"[a-z]+|\d+", prefix.sub(" ", name).lower())))


def _head_size(model: Model, facts: Mapping[str, Fact], cache: Port) -> int | None:
    """A cache may leave it open, and then it follows from the attention's query."""
    for node in model.nodes.values():
        if node.op.endswith("GroupQueryAttention") and cache.name in node.inputs:
            width = (facts.get(node.input(0), NOTHING_KNOWN).shape or (None,))[-1]
            heads, shared = (node.attributes.get(name) for name in ("num_heads", "kv_num_heads"))
            if isinstance(width, int) and isinstance(heads, int) and isinstance(shared, int):
                is_packed = not node.input(1)
                return width // max(1, heads + 2 * shared if is_packed else heads)
    return None


def _is_causal(model: Model, decoder: Decoder) -> bool:
    """Whether the logits in the middle of a text follow its first half, and not its second."""
    length = decoder.length or _PROBE_LENGTH
    half = length // 2
    if not half:
        return False
    size = (2, decoder.rows or 1, length)
    text, other = np.random.default_rng(0).integers(decoder.vocabulary, size=size)
    is_early = np.arange(length) < half
    texts = text, np.where(is_early, text, other), np.where(is_early, other, text)
    try:
        with Session(model) as session:
            plain, new_end, new_start = (
                session.run(decoder.feed(each))[decoder.logits].astype(np.float32) for each in texts
            )
    except RunError:
        return False
    if plain.shape[:2] != text.shape:
        return False
    if plain.min() >= 0 and plain.max() <= 1:  # Probabilities, however they were computed.
        return False
    from_later = np.std(new_end[:, half - 1] - plain[:, half - 1])
    from_earlier = np.std(new_start[:, half] - plain[:, half])
    return bool(from_later < _MOST_LOOKAHEAD * from_earlier)
