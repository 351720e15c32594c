"""Text to a decoder's tokens and back."""

from collections.abc import Sequence
from itertools import takewhile

from graphwright.core.errors import InputError, one_line
from graphwright.runtime.data.files import DataFile
from graphwright.runtime.data.text import read_tokenizer
from graphwright.runtime.decoding.decoder import Decoder


class Vocabulary:
    """A decoder's `tokenizer.json`, which here neither cuts nor pads."""

    def __init__(self, file: DataFile, decoder: Decoder) -> None:
        self._file, self._size = file, decoder.vocabulary
        self._tokenizer = read_tokenizer(file)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()

    @property
    def opening(self) -> list[int]:
        """The special tokens that the tokenizer puts before every text."""
        bare = self.encode("a")
        return list(takewhile(lambda token: token not in bare, self.encode("a", special=True)))

    def encode(self, text: str, *, special: bool = False) -> list[int]:
        try:
            ids: list[int] = self._tokenizer.encode(text, add_special_tokens=special).ids
        except Exception as error:  # The library raises nothing narrower.
            raise InputError(f"{self._file} fails on the text: {one_line(error)}") from error
        if ids and max(ids) >= self._size:
            raise InputError(
                f"{self._file} is another model's: the text has the token {max(ids):,}, "
                f"and this one knows {self._size:,}"
            )
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(ids), skip_special_tokens=False))

    def decode_after(self, before: Sequence[int], ids: Sequence[int]) -> str:
        """The text that `ids` add. Alone, many tokenizers would drop their leading space."""
        whole = self.decode([*before, *ids])
        return whole.removeprefix(common_start(self.decode(before), whole))

    def until_special(self, ids: list[int]) -> list[int]:
        """Up to and with the first special token."""
        added = self._tokenizer.get_added_tokens_decoder()
        ends = (n + 1 for n, token in enumerate(ids) if token in added and added[token].special)
        return ids[: next(ends, None)]


def common_start(*texts: str) -> str:
    same = takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    return "".join(letters[0] for letters in same)
