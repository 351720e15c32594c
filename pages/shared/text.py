"""Keeps names and strings from a model as text."""

import re

_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
# Streamlit finds links, icons, emoji and arrows after escapes are undone. An invisible
# word joiner breaks each of them up.
_FOUND_LATER = re.compile(r"(?<=[:@])(?=\S)|(?<=www)(?=\.)|(?<=[-<>~])(?=[->=])", re.IGNORECASE)
# Words of letters and digits, with only such marks in and between them as Markdown ignores.
_WORD = r"[…(]?[^\W_]+(?:[_.=-][^\W_]+)*[),…]*"
_NO_MARKUP = re.compile(rf"(?!.*www\.|\d+\)){_WORD}(?: (?:· )?{_WORD})*", re.IGNORECASE)


def escape(text: object) -> str:
    """Markdown that shows exactly this text, on one line. Labels and tooltips are Markdown too."""
    line = _FOUND_LATER.sub("\u2060", " ".join(str(text).split()))
    return _PUNCTUATION.sub(r"\\\g<0>", line)


def field_label(text: str) -> str:
    """The same without backslashes, for a field or a popover: their labels are read out raw."""
    if _NO_MARKUP.fullmatch(text):
        return text
    fence = "`" + max(re.findall("`+", text), key=len, default="")
    return f"{fence} {' '.join(text.split())} {fence}"
