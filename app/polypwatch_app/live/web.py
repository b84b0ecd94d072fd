"""The web page's server.

Everything under /api needs a header that only a script of our own origin can set, so another
site can neither read the video nor press a button. There are no cookies to ride on.
"""

import logging
import secrets
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Header, HTTPException, Request, Response
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from polypwatch import BadInputError
from polypwatch_app.live.report_routes import report_routes
from polypwatch_app.live.responses import explain_errors
from polypwatch_app.live.room_routes import room_routes
from polypwatch_app.live.station import Station
from polypwatch_app.reports.archive import Archive
from polypwatch_app.reports.page import render_diagnosis_styles
from polypwatch_serving.triton.endpoints import is_loopback

MIN_TOKEN_LENGTH = 16
_HEADERS = {
    # The inline styles and data: pictures are those of a report that is opened from the page.
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; "
    "style-src 'self' 'unsafe-inline'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}

logger = logging.getLogger(__name__)


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """Take the port now, so that a mistake shows before the server is started."""
    if not token and not is_loopback(host):
        raise BadInputError(f"serving on {host} needs a token: set POLYPWATCH_TOKEN")
    if token and (len(token) < MIN_TOKEN_LENGTH or not (token.isascii() and token.isprintable())):
        raise BadInputError(f"the token needs {MIN_TOKEN_LENGTH} or more ASCII characters")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise BadInputError(f"cannot serve the page: {error.strerror}; try --port") from None


def serve(
    listener: socket.socket, stations: Sequence[Station], reports: Path, token: str | None
) -> None:
    host, port = listener.getsockname()[:2]
    page = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
    doing = "Watching" if stations else f"Showing the reports in {reports}"
    logger.info("%s. Open %s%s", doing, page, " and enter the token" if token else "")
    app = make_app(stations, reports, token)
    # A search names its case in the address, so requests stay out of the log.
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=2)
    uvicorn.Server(config).run([listener])


def make_app(stations: Sequence[Station], reports: Path, token: str | None) -> ASGIApp:
    async def guard(request: Request, x_polypwatch: Annotated[str | None, Header()] = None) -> None:
        if x_polypwatch is None:
            raise HTTPException(403, "the header X-PolypWatch is missing")
        if token and not secrets.compare_digest(x_polypwatch.encode(), token.encode()):
            raise HTTPException(401, "the token is wrong")
        if not token and not is_loopback(request.url.hostname or ""):  # DNS rebinding
            raise HTTPException(403, "without a token, the page answers only to loopback names")

    archive = Archive(reports)
    api = APIRouter(prefix="/api", dependencies=[Depends(guard)])
    api.include_router(room_routes(stations, archive))
    api.include_router(report_routes([station.recorder for station in stations], archive))

    app = FastAPI(openapi_url=None)
    app.include_router(api)
    explain_errors(app)

    @app.get("/styles/diagnoses.css")
    async def diagnosis_styles() -> Response:
        return Response(render_diagnosis_styles(), media_type="text/css")

    app.mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True))
    return _with_headers(app)


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await app(scope, receive, send_with_headers)

    return wrapped
