"""Our own Streamlit components, whose scripts a browser fetches once.

Streamlit would send a component's script again with each rerun. The canvas's is 100 kB, which is
most of what a step sends, and more than a classroom's network carries for a whole class.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from typing import Any

import streamlit as st
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

SCRIPT_FOLDER = "scripts"
_scripts: dict[str, str] = {}


def component(name: str, script: str, style: str | None = None) -> Callable[..., Any]:
    """`script` is a module whose default export mounts the component."""
    # Registering is cheap, and a test's runtime does not outlive one run.
    return st.components.v2.component(f"graphwright_{name}", js=_loader(script), css=style)


@cache
def _loader(script: str) -> str:
    file = f"{hashlib.sha256(script.encode()).hexdigest()[:16]}.js"
    _scripts[file] = script
    return (
        f'const address = new URL("{SCRIPT_FOLDER}/{file}", document.baseURI);\n'
        "export default (await import(address)).default;"
    )


async def _send_script(request: Request) -> Response:
    script = _scripts.get(request.path_params["file"])
    if script is None:
        return Response(status_code=404)
    lasting = {"cache-control": "max-age=31536000, immutable"}
    return Response(script, media_type="text/javascript", headers=lasting)


SCRIPT_ROUTE = Route(f"/{{base:path}}{SCRIPT_FOLDER}/{{file}}", _send_script)
"""Under any base path, since a script's address is relative to the page's."""
