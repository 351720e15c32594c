"""The size of a sample of a decoder's text."""

from graphwright.core.errors import InputError
from graphwright.core.model import Model
from graphwright.core.shapes.infer import input_dims
from graphwright.runtime.data.medium import require_small
from graphwright.runtime.decoding.decoder import ROW_LENGTH, Decoder
from graphwright.runtime.inputs.sizes import Sizes


def row_shape(model: Model, decoder: Decoder, given: Sizes) -> tuple[int, int | None]:
    """The rows in a sample, and their length if the model or the user has set it."""
    declared = input_dims(model)[decoder.tokens] or ()
    bound = [given.symbols.get(dim) if isinstance(dim, str) else dim for dim in declared]
    rows, length = given.shapes.get(decoder.tokens) or bound
    if rows == 0 or length in (0, 1):
        raise InputError("a decoder's text needs at least one row of two tokens")
    require_small([rows or 1, length or ROW_LENGTH, decoder.vocabulary])
    return rows or 1, length
