"""The web page's server.

Everything under /api needs a header that only a script of our own origin can set, so another
site can neither read the video nor press a button. There are no cookies to ride on.
"""

import asyncio
import logging
import secrets
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Header, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from polypwatch import BadInputError
from polypwatch_app.live.station import Station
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
_FRAME_WAIT_STEPS = 25
_FRAME_WAIT_STEP_S = 0.004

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


def serve(listener: socket.socket, stations: Sequence[Station], token: str | None) -> None:
    host, port = listener.getsockname()[:2]
    page = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
    logger.info("Watching. Open %s%s", page, " and enter the token" if token else "")
    config = uvicorn.Config(make_app(stations, token), log_config=None, timeout_graceful_shutdown=2)
    uvicorn.Server(config).run([listener])


def make_app(stations: Sequence[Station], token: str | None) -> ASGIApp:
    async def guard(request: Request, x_polypwatch: Annotated[str | None, Header()] = None) -> None:
        if x_polypwatch is None:
            raise HTTPException(403, "the header X-PolypWatch is missing")
        if token and not secrets.compare_digest(x_polypwatch.encode(), token.encode()):
            raise HTTPException(401, "the token is wrong")
        if not token and not is_loopback(request.url.hostname or ""):  # DNS rebinding
            raise HTTPException(403, "without a token, the page answers only to loopback names")

    async def find(index: int) -> Station:
        if not 0 <= index < len(stations):
            raise HTTPException(404, "there is no such room")
        return stations[index]

    api = APIRouter(prefix="/api", dependencies=[Depends(guard)])

    @api.get("/rooms")
    async def rooms() -> list[dict[str, Any]]:
        return [station.status() for station in stations]

    @api.get("/rooms/{index}/frame")
    async def frame(
        index: int, after: int = -1, side: Annotated[int, Query(ge=16)] = 1920
    ) -> Response:
        """The first frame after number `after`, or no content if none comes soon."""
        station = await find(index)
        for _ in range(_FRAME_WAIT_STEPS):
            number = station.frames
            if number != after:
                jpeg = await asyncio.to_thread(station.jpeg, side)
                return Response(jpeg, 200 if jpeg else 204, {"X-Frame": str(number)}, "image/jpeg")
            await asyncio.sleep(_FRAME_WAIT_STEP_S)
        return Response(status_code=204)

    @api.get("/rooms/{index}/report")
    async def report(index: int) -> FileResponse:
        station = await find(index)
        page = station.recorder.last_report
        if page is None:
            raise HTTPException(404, "no procedure has ended in this room")
        return FileResponse(page)

    @api.post("/rooms/{index}/{action}")
    async def act(index: int, action: Literal["pause", "resume", "start", "end"]) -> dict[str, Any]:
        station = await find(index)
        if action in ("pause", "resume"):
            station.pause(action == "pause")
            return station.status()
        try:
            await asyncio.to_thread(
                station.start_procedure if action == "start" else station.recorder.end
            )
        except OSError as error:
            raise HTTPException(500, f"cannot write the report: {error.strerror}") from None
        return station.status()

    app = FastAPI(openapi_url=None)
    app.include_router(api)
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
