"""The stored workspaces, to reopen or delete, and how much room they take."""

from datetime import datetime

import streamlit as st

from graphwright.core.errors import InputError
from graphwright.core.names import shortened
from graphwright.core.units import counted, format_bytes
from graphwright.pages.shared import safety
from graphwright.pages.shared.opening import reopen
from graphwright.pages.shared.text import escape
from graphwright.workspace.folder import WorkspaceFolder, bytes_in, modified
from graphwright.workspace.store import CLASSROOM_DAYS, Store

_SHOWN_AT_FIRST = 4


def show_quota(store: Store) -> None:
    if safety.is_classroom():
        st.caption(
            f":material/database: You use {format_bytes(store.used_bytes())} of your "
            f"{format_bytes(store.quota)} on this server. Only this browser sees your work, which "
            f"is deleted {CLASSROOM_DAYS} days after your last visit."
        )


def list_recent(store: Store) -> None:
    folders = store.recent()
    if not folders:
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.subheader("Recent workspaces", anchor=False, width="content")
        if not (folders[_SHOWN_AT_FIRST:] and st.toggle(f"All {len(folders):,}", key="recent-all")):
            folders = folders[:_SHOWN_AT_FIRST]
    with st.container(key="recent", border=True, gap="xxsmall"):
        for folder in folders:
            with st.container(horizontal=True, vertical_alignment="center", wrap=False):
                _show_row(folder)


def _show_row(folder: WorkspaceFolder) -> None:
    label, problem = "A workspace", ""
    try:
        label = shortened(folder.opened().label, 60)
    except InputError as error:
        problem = f"It does not open: {error}."
    kept = counted(len(folder.version_ids()), "kept version")
    used = datetime.fromtimestamp(modified(folder.path)).astimezone()
    about = f"{problem or kept} · {format_bytes(bytes_in(folder.path))} · {used:%d %b %Y, %H:%M}"
    st.button(
        f"**{escape(label)}**",
        key=f"reopen-{folder.id}",
        type="tertiary",
        icon=":material/history:",
        disabled=bool(problem),
        on_click=reopen,
        args=(folder,),
    )
    st.caption(escape(about), width="stretch")
    with st.popover("Delete", type="tertiary", key=f"deleting-{folder.id}"):
        st.markdown(f"This deletes {kept}, the choices and the uploads for good.")
        st.button("Delete the workspace", key=f"delete-{folder.id}", on_click=folder.delete)
