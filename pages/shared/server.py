"""What the server does besides drawing pages: it hands out cookies, and tidies up."""

import asyncio
import os
import secrets
import signal
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from graphwright.pages.shared import safety, visitors
from graphwright.pages.shared.pool import pool

_SWEEP_SECONDS = 60
_ASSET_FOLDERS = {"static", "media", "_stcore", "component"}


class VisitorCookie:
    """Gives each browser a secret that names its workspace. Scripts and links never see it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                cookie = f"{visitors.COOKIE}={secrets.token_hex(visitors.TOKEN_BYTES)}"
                secure = "; Secure" if scope["scheme"] == "https" else ""
                headers = MutableHeaders(scope=message)
                headers.append("set-cookie", f"{cookie}; Path=/; HttpOnly; SameSite=Lax{secure}")
                headers["cache-control"] = "no-store"  # A proxy must not give it to a second one.
            await send(message)

        is_new = (
            scope["type"] == "http"
            and _ASSET_FOLDERS.isdisjoint(scope["path"].split("/"))
            and not visitors.is_token(HTTPConnection(scope).cookies.get(visitors.COOKIE))
        )
        await self._app(scope, receive, send_with_cookie if is_new else send)


@asynccontextmanager
async def lifespan(_app: object) -> AsyncIterator[None]:
    safety.configure(sys.argv[1:])
    if safety.options.end_with_stdin:
        threading.Thread(target=_end_with_stdin, daemon=True).start()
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


async def _sweep_forever() -> None:
    while True:
        await asyncio.sleep(_SWEEP_SECONDS)
        await asyncio.to_thread(visitors.sweep)


def _end_with_stdin() -> None:
    """The launcher holds the other end of our input, which closes however the launcher ends."""
    while os.read(0, 1024):
        pass
    signal.raise_signal(signal.SIGTERM)
