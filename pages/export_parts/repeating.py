"""The recipe that makes the chosen version, to read and to download."""

from functools import partial

import streamlit as st

from graphwright.pages.shared import safety
from graphwright.pages.shared.downloads import download_button, file_stem
from graphwright.workspace.recipe import FILE_NAME, packed_recipe, portable, recipe_text
from graphwright.workspace.workspace import Workspace


def offer_recipe(space: Workspace) -> None:
    steps = space.version.recipe
    if not steps:
        st.caption("No pass made this version, so it has no recipe.")
        return
    named, files = portable(steps)
    st.code(recipe_text(named), language="toml", wrap_lines=True)
    if not (safety.is_owner() or all(map(space.is_upload, files))):
        safety.explain_key("download a recipe that reads this machine's files")
        return
    download_button(
        "Download the recipe" + (" with its files" if files else ""),
        partial(packed_recipe, steps),
        f"{file_stem(space)}.recipe.zip" if files else FILE_NAME,
        mime="application/octet-stream",
    )
    st.caption(
        f"To repeat it on another model, run `graphwright run {FILE_NAME} MODEL -o OUT`, or "
        "upload it on Open, under **Versions and recipes**."
    )
