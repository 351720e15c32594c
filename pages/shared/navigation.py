"""The list of pages. Each is `pages/NAME.py` with a function `show`, at the address /NAME."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

import streamlit as st
from streamlit.navigation.page import Page

from graphwright.pages.shared.failures import errors_shown
from graphwright.pages.shared.visitors import start_visit

_HERE = Path(__file__).parent


@dataclass(frozen=True)
class PageEntry:
    name: str
    symbol: str
    question: str

    @property
    def title(self) -> str:
        return self.name.capitalize()

    @property
    def icon(self) -> str:
        return f":material/{self.symbol}:"

    def module(self) -> ModuleType:
        return import_module(f"graphwright.pages.{self.name}")

    def show(self) -> None:
        with errors_shown("page"):
            start_visit()
            self.module().show()

    def page(self) -> Page:
        """For `st.page_link` and `st.switch_page`."""
        return st.Page(self.show, title=self.title, url_path=self.name)


# In groups, which shell.css sets apart: look at it, change it, plan how it runs, take it away.
_ENTRIES = (
    PageEntry("open", "folder_open", "What is this model, and what is worth doing to it?"),
    PageEntry("explore", "search", "What is this node, and where do time and memory go?"),
    PageEntry("depth", "layers", "How deep and how wide is it, and what is the critical path?"),
    PageEntry("optimize", "auto_fix_high", "What changed, and why? What nearly matched?"),
    PageEntry("edit", "edit", "How do I make this model fit the program that has to call it?"),
    PageEntry("precision", "tune", "How few bits can each layer bear, within my error or size?"),
    PageEntry("recompute", "replay", "What does a memory budget cost in compute?"),
    PageEntry("streams", "alt_route", "What can run at once, and which stream waits for which?"),
    PageEntry("memory", "memory", "How small can the arena be, and who shares bytes with whom?"),
    PageEntry("partition", "dashboard", "What fuses, or fits my accelerator, and what splits it?"),
    PageEntry(
        "compare", "compare", "Are these two the same, where do they part, and which is faster?"
    ),
    PageEntry("export", "download", "Is it still right, what did I gain, and how do I repeat it?"),
    PageEntry("learn", "school", "How does this algorithm work, on a graph that I can edit?"),
)
PAGES = {entry.name: entry for entry in _ENTRIES}
LESSON_OF = {
    "open": "depth",
    "explore": "shapes",
    "depth": "depth",
    "optimize": "rewriting",
    "edit": "shapes",
    "precision": "precision",
    "recompute": "recomputation",
    "streams": "ancestry",
    "memory": "memory",
    "partition": "partitioning",
    "compare": "checking",
    "export": "checking",
}
"""For each page, the lesson that explains how it works. Open leads to the start of the course."""


def show_current_page() -> None:
    st.set_page_config(page_icon=_HERE / "icon.svg", layout="wide")
    st.logo(_HERE / "icon.svg", size="large")
    st.html(_HERE / "shell.css")
    # Streamlit gives the default page no address of its own, and Open must have one.
    home = st.Page(_go_to_open, title="Graphwright", default=True, visibility="hidden")
    current = st.navigation([home, *(entry.page() for entry in PAGES.values())], position="top")
    st.set_page_config(page_title=f"{current.title} · Graphwright")
    current.run()


def _go_to_open() -> None:
    st.switch_page(PAGES["open"].page())


def page_link(name: str, label: str | None = None) -> None:
    entry = PAGES[name]
    st.page_link(entry.page(), label=label or entry.title, icon=entry.icon)
