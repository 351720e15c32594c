"""The app's entry point: `streamlit run app.py`, or `graphwright app`."""

import streamlit as st
from starlette.middleware import Middleware

from graphwright.pages.shared.components import SCRIPT_ROUTE
from graphwright.pages.shared.failures import show_failure
from graphwright.pages.shared.navigation import show_current_page
from graphwright.pages.shared.server import Admission, lifespan


def main() -> None:
    show_current_page()


app = st.App(
    main,
    lifespan=lifespan,
    routes=[SCRIPT_ROUTE],
    middleware=[Middleware(Admission)],
    on_script_error=show_failure,
)
