"""The error of a model in which only one weight is rounded, for each weight in turn.

Loading a model for each would take minutes. So one model is loaded, whose weights a caller may
override, and each run overrides one.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from graphwright.core.editor import Editor
from graphwright.core.model import Model, Node, Port
from graphwright.core.progress import report_progress
from graphwright.passes.precision.evaluator import Evaluator
from graphwright.passes.precision.expected import Answers, expect, harm_power
from graphwright.passes.precision.weights.forms import LayerEdits
from graphwright.passes.precision.weights.matrices import WeightMatrix
from graphwright.passes.precision.weights.packing import PackedWeight
from graphwright.passes.precision.weights.rounder import WeightRounder
from graphwright.runtime.data.dataset import spread
from graphwright.runtime.decoding.decoder import Decoder
from graphwright.runtime.inputs.supplied import Feed
from graphwright.runtime.process.array_file import ArrayInFile
from graphwright.runtime.session import RunError, Session

_SAMPLES = 3
_TOKENS = 64
"""Of a decoder, each of whose tokens is a sample of its own."""


def measure_weights(
    rounder: WeightRounder, weights: Sequence[PackedWeight], evaluator: Evaluator
) -> tuple[list[float], int]:
    """The errors, and the power of them that adds up."""
    model, names = _overridable(rounder.model, [weight.matrix for weight in weights])
    feeds = _few_feeds(evaluator)
    errors: list[float] = []
    with Session(model, optimized=True) as session, TemporaryDirectory() as folder:

        def answers(override: Feed) -> Answers:
            return ((place, session.run({**feed, **override})) for place, feed in feeds.items())

        expected = expect(
            answers({}), evaluator.metric, feeds, feeds, evaluator.decoder, exact=True
        )
        for weight, name in zip(weights, names, strict=True):
            report_progress("Measuring each weight's sensitivity", len(errors), len(weights))
            override = {name: ArrayInFile(rounder.values(weight), Path(folder, "weight.npy"))}
            try:
                errors.append(expected.score(answers(override), expected.rough_metric).error)
            except RunError:
                errors.append(math.inf)
    return errors, harm_power(expected.rough_metric)


def _few_feeds(evaluator: Evaluator) -> dict[int, Feed]:
    samples, decoder = evaluator.samples, evaluator.decoder
    places = samples.split.searched
    if decoder is None:
        return {n: samples.feeds[places[n]] for n in spread(len(places), _SAMPLES)}
    count = math.ceil(_TOKENS / samples.feeds[places[0]][decoder.tokens].size)
    chosen = [places[n] for n in spread(len(places), count)]
    feeds = [_shortened(decoder, samples.feeds[place]) for place in chosen]
    feeds += (feed for place in chosen for feed in samples.further.get(place, ()))
    return dict(enumerate(feeds))


def _shortened(decoder: Decoder, feed: Feed) -> Feed:
    tokens, mask = (part[:, :_TOKENS] for part in decoder.text_of(feed))
    can_be_cut = decoder.length is None and decoder.starts_afresh(feed) and mask.all()
    return decoder.feed(tokens, mask) if can_be_cut else feed


def _overridable(model: Model, matrices: Sequence[WeightMatrix]) -> tuple[Model, list[str]]:
    """The model with each weight as an input that has a default, and the names of those."""
    editor, names = Editor(model), []
    for matrix in matrices:
        name, tensor = editor.names.fresh(matrix.name), matrix.stored.tensor
        editor.store(name, tensor)
        port = Port.of(name, tensor.dtype, tensor.shape)
        editor.set_interface(inputs=(*editor.frame().inputs, port))
        layers = LayerEdits(editor)
        for reader in matrix.stored.all_readers:
            read = editor.names.fresh(name) if reader.is_transposed else name
            if reader.is_transposed:
                order, graph = {"perm": reader.axes}, reader.node.graph
                editor.put(Node(editor.new_id(), "Transpose", (name,), (read,), order, graph=graph))
            layers.rewire(reader, read)
        layers.finish(matrix.stored)
        editor.commit("expose-weight", f"A caller may override {matrix.name}.")
        names.append(name)
    return editor.model(), names
