"""Keeps names and strings from a model as text."""

import re

_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
# Streamlit finds links, icons, emoji and arrows after escapes are undone. An invisible
# word joiner breaks each of them up.
_FOUND_LATER = re.compile(r"(?<=[:@])(?=\S)|(?<=www)(?=\.)|(?<=[-<>~])(?=[->=])", re.IGNORECASE)


def escape(text: object) -> str:
    """Markdown that shows exactly this text, on one line. Labels and tooltips are Markdown too."""
    line = _FOUND_LATER.sub("\u2060", " ".join(str(text).split()))
    return _PUNCTUATION.sub(r"\\\g<0>", line)
