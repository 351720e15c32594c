"""Lines of text as a model's input, through the model's own `tokenizer.json`."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
from tokenizers import Tokenizer

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.errors import InputError, blaming, one_line
from graphwright.core.io.load import decode_text
from graphwright.core.limits import MAX_TEXT_BYTES
from graphwright.core.model import Model, Port
from graphwright.core.units import counted, format_bytes
from graphwright.runtime.data.files import DataFile
from graphwright.runtime.data.medium import Decoded, Medium, Shape, require_small
from graphwright.runtime.inputs.roles import Kind
from graphwright.runtime.inputs.sizes import Sizes

_MOST_TOKENS = 512
"""Where neither the model nor its tokenizer has a length. BERT and its kin take no more."""
_PADDING_STEP = 8
_PAD_TOKENS = ("[PAD]", "<pad>", "<|endoftext|>")
SHOWN_TOKENS = 48


@dataclass(frozen=True, slots=True)
class TextLine:
    file: DataFile
    number: int
    text: str

    def __str__(self) -> str:
        return f"line {self.number} of {self.file}"


def lines_of(files: Sequence[DataFile]) -> list[TextLine]:
    """Each line that is not blank is a sample."""
    lines, size = list[TextLine](), 0
    for file in files:
        with blaming(str(file)) if len(files) > 1 else nullcontext():
            content = file.read(MAX_TEXT_BYTES)
            numbered = enumerate(map(str.strip, decode_text(content).split("\n")), 1)
        lines += (TextLine(file, number, text) for number, text in numbered if text)
        size += len(content)
        if size > MAX_TEXT_BYTES:
            raise InputError(f"it holds more than {format_bytes(MAX_TEXT_BYTES)} of text")
    if not lines:
        raise InputError("it holds no text")
    return lines


class Texts(Medium[TextLine]):
    noun = "line"

    def __init__(self, model: Model, given: Sizes, file: DataFile) -> None:
        super().__init__(model, given)
        self._file, self._tokenizer = file, read_tokenizer(file)
        own_cut, own_padding = self._tokenizer.truncation or {}, self._tokenizer.padding or {}
        length = self.shape[-1]
        self._length = length if isinstance(length, int) else own_padding.get("length")
        self._most = self._length or own_cut.get("max_length", _MOST_TOKENS)
        require_small([self._most])
        known = (self._tokenizer.token_to_id(token) for token in _PAD_TOKENS)
        self._pad = own_padding.get("pad_id", next((n for n in known if n is not None), 0))
        self._pads_left = own_padding.get("direction") == "left"
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(self._most, direction=own_cut.get("direction", "right"))
        self._cut_lines = 0

    def fits(self, port: Port, shape: Shape) -> bool:
        return port.dtype in dtypes.INTEGERS and len(shape) in (1, 2)

    @property
    def is_batched(self) -> bool:
        return len(self.shape) == 2

    def decode(self, item: TextLine) -> Decoded:
        try:
            encoding = self._tokenizer.encode(item.text)
        except Exception as error:  # The library raises nothing narrower.
            raise InputError(f"{self._file} fails on {item}: {one_line(error)}") from error
        ids, rows = encoding.ids, self.roles[self.port.name].tables
        if not 0 < len(ids) <= self._most:
            raise InputError(f"{item} gives {len(ids)} tokens, and 1 to {self._most} are needed")
        if known := [size for size in rows if isinstance(size, int) and size <= max(ids)]:
            raise InputError(
                f"{self._file} is another model's: {item} has the token {max(ids):,}, "
                f"and this one knows {known[0]:,}"
            )
        if encoding.overflowing:
            self._cut_lines += 1
        shown = " ".join(encoding.tokens[:SHOWN_TOKENS])
        return Decoded(np.array(ids), shown + (" …" if ids[SHOWN_TOKENS:] else ""), len(ids))

    def stacked(self, batch: Sequence[Decoded]) -> Array:
        width = self._length or max(each.length for each in batch)
        has_mask = any(self.roles[p.name].kind is Kind.MASK for p in self.model.required_inputs)
        if has_mask and not self._length:
            # Real batches are padded. Without that, no sample shows what the mask does to a range.
            width = min((width // _PADDING_STEP + 1) * _PADDING_STEP, self._most)
        ids = np.full((len(batch), width), self._pad)
        ids[self.mask(ids, batch) == 1] = np.concatenate([each.values for each in batch])
        return ids

    def mask(self, values: Array, batch: Sequence[Decoded]) -> Array:
        mask = super().mask(values, batch)
        return mask[:, ::-1] if self._pads_left else mask

    def notes(self) -> Iterator[str]:
        length = f"{self._length:,}" if self._length else f"up to {self._most:,}"
        cut = f"; {counted(self._cut_lines, 'line')} had to be cut" if self._cut_lines else ""
        yield f"each line is fed as {length} tokens{cut}"


def read_tokenizer(file: DataFile) -> Tokenizer:
    with blaming(f"the tokenizer {file}"):
        text = decode_text(file.read(MAX_TEXT_BYTES))
    try:
        return Tokenizer.from_str(text)
    except Exception as error:  # The library raises nothing narrower.
        raise InputError(f"{file} is not a tokenizer.json: {one_line(error, 120)}") from error
