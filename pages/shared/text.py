"""Keeps names and strings from a model as text."""

import re

_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
# Streamlit finds links, icons, emoji and arrows after escapes are undone. An invisible
# word joiner breaks each of them up.
_FOUND_LATER = re.compile(r"(?<=[:@])(?=\S)|(?<=www)(?=\.)|(?<=[-<>~])(?=[->=])", re.IGNORECASE)
_WORD = re.compile(r"[^\W_]+(?:_[^\W_]+)*")


def escape(text: object) -> str:
    """Markdown that shows exactly this text, on one line. Labels and tooltips are Markdown too."""
    line = _FOUND_LATER.sub("\u2060", " ".join(str(text).split()))
    return _PUNCTUATION.sub(r"\\\g<0>", line)


def field_label(name: str) -> str:
    """The same without backslashes, since a screen reader is given a field's label unrendered."""
    if _WORD.fullmatch(name):
        return name
    fence = "`" + max(re.findall("`+", name), key=len, default="")
    return f"{fence} {' '.join(name.split())} {fence}"
