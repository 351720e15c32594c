"""A place on the Learn page, and its address. Links are handed out, so this format is for ever.

/learn?v=1&lesson=memory&part=algorithm&step=3
/learn?v=1&lesson=playground&pass=depth&graph=PACKED

A packed text is UTF-8, compressed by zlib, in URL-safe base64 without padding.
"""

import base64
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlencode

from graphwright.core.errors import InputError, one_line, unknown_name
from graphwright.lessons.catalogue import LESSONS
from graphwright.lessons.reading import MAX_LETTERS
from graphwright.passes.rewrite.text_rules import priority_named

VERSION = "1"
MAX_QUERY = 6000
"""Common proxies refuse an address of over 8 kB."""

PLAYGROUND, GALLERY, GUIDE = "playground", "rules", "guide"
TOPICS = (*LESSONS, PLAYGROUND, GALLERY, GUIDE)
PARTS = ("problem", "algorithm", "wrong", "realistic", "exercise")
DRAW = "draw"
PASSES = (DRAW, *LESSONS)
_UNNAMED_TOPIC = "depth"
"""What a link without a lesson opens, however the course is ordered."""
_DAMAGED = "this link is damaged; was it cut short?"


@dataclass(frozen=True)
class Sketch:
    """What is in the playground."""

    graph: str
    chosen_pass: str = DRAW
    rules: str = ""
    built_in: tuple[str, ...] = ()
    """Names of rules, or of sets of them, that run beside the typed ones."""
    priorities: Mapping[str, str] = field(default_factory=dict)
    """By rule, where it differs from the rule's own."""
    is_exercise: bool = False


@dataclass(frozen=True)
class Bookmark:
    topic: str = _UNNAMED_TOPIC
    part: str = PARTS[0]
    step: int | None = None
    sketch: Sketch | None = None
    rule: str = ""
    """The one that the gallery shows."""
    is_predicting: bool = False
    """Whether each step is asked for before it is shown."""


def to_parameters(place: Bookmark) -> dict[str, str]:
    found = {"v": VERSION, "lesson": place.topic}
    if place.topic in LESSONS:
        found["part"] = place.part
    if place.topic == GALLERY:
        found["rule"] = place.rule
    if place.step is not None:
        found["step"] = str(place.step)
    if place.is_predicting:
        found["predict"] = "1"
    if sketch := place.sketch:
        found["pass"] = sketch.chosen_pass
        found["exercise"] = "1" if sketch.is_exercise else ""
        found["builtin"] = ",".join(sketch.built_in)
        found["priorities"] = ",".join(map(":".join, sketch.priorities.items()))
        found["rules"] = _pack(sketch.rules) if sketch.rules else ""
        found["graph"] = _pack(sketch.graph)
    return {key: value for key, value in found.items() if value}


def to_query(place: Bookmark) -> str:
    query = urlencode(to_parameters(place), safe=",:")
    if len(query) > MAX_QUERY:
        raise InputError(
            f"this would be a link of {len(query):,} characters, and {MAX_QUERY:,} is the limit; "
            "hand out the text instead"
        )
    return query


def from_parameters(given: Mapping[str, str]) -> Bookmark:
    """Unknown parameters are ignored, since mail programs add their own."""
    if sum(map(len, given.values())) > MAX_QUERY:
        raise InputError(f"a link may have at most {MAX_QUERY:,} characters")
    if given.get("v", VERSION) != VERSION:
        raise InputError("this link comes from a later Graphwright")
    step = given.get("step")
    if step is not None and not (step.isdecimal() and len(step) < 10):
        raise InputError(f"the step in this link is {one_line(step, 20)!r}, and not a number")
    return Bookmark(
        _one_of(TOPICS, "lesson", given.get("lesson", _UNNAMED_TOPIC)),
        _one_of(PARTS, "part", given.get("part", "algorithm" if step else PARTS[0])),
        None if step is None else int(step),
        _sketch_of(given) if "graph" in given else None,
        given.get("rule", ""),
        given.get("predict") == "1",
    )


def _sketch_of(given: Mapping[str, str]) -> Sketch:
    levels = (entry.partition(":") for entry in _listed(given.get("priorities", "")))
    return Sketch(
        _unpack(given["graph"]),
        _one_of(PASSES, "pass", given.get("pass", DRAW)),
        _unpack(given["rules"]) if "rules" in given else "",
        _listed(given.get("builtin", "")),
        {name: priority_named(level).name.lower() for name, _, level in levels},
        given.get("exercise") == "1",
    )


def _listed(text: str) -> tuple[str, ...]:
    return tuple(filter(None, text.split(",")))


def _one_of(known: Collection[str], kind: str, name: str) -> str:
    if name not in known:
        raise unknown_name(kind, one_line(name, 40), known)
    return name


def _pack(text: str) -> str:
    return base64.urlsafe_b64encode(zlib.compress(text.encode(), 9)).decode().rstrip("=")


def _unpack(packed: str) -> str:
    """Never unpacks more than the playground takes, however well it was compressed."""
    unpacker = zlib.decompressobj()
    try:
        data = unpacker.decompress(base64.urlsafe_b64decode(packed + "=="), 4 * MAX_LETTERS)
        text = data.decode()
    except (ValueError, zlib.error) as error:
        raise InputError(_DAMAGED) from error
    if len(text) > MAX_LETTERS or unpacker.unconsumed_tail:
        raise InputError(f"this link holds more than {MAX_LETTERS:,} characters of text")
    if not unpacker.eof:
        raise InputError(_DAMAGED)
    return text
