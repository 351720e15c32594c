"""What the server does besides drawing pages: it admits visitors, and tidies up."""

import asyncio
import gc
import os
import secrets
import signal
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from urllib.parse import quote, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose
from streamlit import config

from graphwright.api.launch import KEY_PARAMETER, announce
from graphwright.pages.shared import safety, visitors
from graphwright.pages.shared.components import SCRIPT_FOLDER
from graphwright.workspace.pool import pool
from graphwright.workspace.store import create_data_folder, delete_expired

_SWEEP_SECONDS = 60
_COOKIE_SECONDS = 400 * 24 * 60 * 60
"""The most that browsers allow. Each visit starts it anew."""
_ASSET_FOLDERS = {"static", "media", "_stcore", "component", SCRIPT_FOLDER}


class Admission:
    """Gives each browser a token that names its store, and takes the owner's key.

    The token is a cookie, which scripts and links never see.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "websocket" and _is_from_another_site(HTTPConnection(scope)):
            app = WebSocketClose()
        elif scope["type"] == "http" and _ASSET_FOLDERS.isdisjoint(scope["path"].split("/")):
            request = HTTPConnection(scope)
            token = request.cookies.get(visitors.COOKIE, "")
            if not visitors.is_token(token):
                token = secrets.token_hex(visitors.TOKEN_BYTES)
            send = _with_cookie(send, token, is_secure=scope["scheme"] == "https")
            if KEY_PARAMETER in request.query_params:
                safety.accept_key(token, request.query_params[KEY_PARAMETER])
                app = _redirect_without_key(request)
        await app(scope, receive, send)


def _is_from_another_site(request: HTTPConnection) -> bool:
    """Streamlit would trust every port of this machine, and ask an outside service for our IP."""
    origin = request.headers.get("origin")
    if origin is None or origin in config.get_option("server.corsAllowedOrigins"):
        return False
    return urlsplit(origin).netloc != request.headers.get("host")


def _with_cookie(send: Send, token: str, *, is_secure: bool) -> Send:
    lasting = f"{visitors.COOKIE}={token}; Max-Age={_COOKIE_SECONDS}"
    cookie = f"{lasting}; Path=/; HttpOnly; SameSite=Lax"

    async def send_with_cookie(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            headers.append("set-cookie", f"{cookie}; Secure" if is_secure else cookie)
            headers["cache-control"] = "no-store"  # A proxy must not give it to a second one.
        await send(message)

    return send_with_cookie


def _redirect_without_key(request: HTTPConnection) -> RedirectResponse:
    """So that the key is in no link that is copied from the address bar."""
    page = quote(request.scope["path"].rpartition("/")[2])
    query = request.url.remove_query_params(KEY_PARAMETER).query
    return RedirectResponse(f"./{page}?{query}".removesuffix("?"), status_code=303)


@asynccontextmanager
async def lifespan(_app: object) -> AsyncIterator[None]:
    safety.configure(sys.argv[1:])
    create_data_folder()
    if safety.options.end_with_stdin:
        threading.Thread(target=_end_with_stdin, daemon=True).start()
    else:
        threading.Thread(target=_announce, daemon=True).start()
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        # A closed terminal must end the server in good order, or its scratch files would stay.
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    _favour_quick_answers()
    pool.warm_up()
    # Plotly uses pandas if it has been imported, even while another visitor's thread is half-way.
    import_module("pandas")
    sweeper = asyncio.create_task(_sweep_forever())
    try:
        yield
    finally:
        sweeper.cancel()
        visitors.close_all()
        pool.close()


def _favour_quick_answers() -> None:
    """All visitors share one interpreter, so one's large model could hold up everybody's clicks."""
    # The event loop waits this long for a busy thread, several times for each answer. At Python's
    # 5 ms it falls behind a class; far below this, the switching itself takes too much time.
    sys.setswitchinterval(0.0015)
    # At Python's own thresholds, a full collection stops a class every few seconds.
    gc.set_threshold(20_000, 10, 20)
    pool.puts_heavy_last = safety.is_classroom()


async def _sweep_forever() -> None:
    while True:
        await asyncio.to_thread(delete_expired)
        await asyncio.sleep(_SWEEP_SECONDS)
        await asyncio.to_thread(visitors.sweep)


def _announce() -> None:
    """Under `streamlit run` there is no launcher to do it."""
    host, port = config.get_option("server.address") or "0.0.0.0", config.get_option("server.port")
    announce(host, port, safety.options.key, open_browser=not config.get_option("server.headless"))


def _end_with_stdin() -> None:
    """The launcher holds the other end of our input, which closes however the launcher ends."""
    while os.read(0, 1024):
        pass
    signal.raise_signal(signal.SIGTERM)
