"""The page's calls about rooms: their state, their video, and their buttons."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response

from polypwatch_app.live.responses import json_response
from polypwatch_app.live.station import Station
from polypwatch_app.live.summaries import summarise_procedure
from polypwatch_app.reports import wording
from polypwatch_app.reports.archive import Archive
from polypwatch_app.reports.report import Details

_FRAME_WAIT_STEPS = 25
_FRAME_WAIT_STEP_S = 0.004


def room_routes(stations: Sequence[Station], archive: Archive) -> APIRouter:
    routes = APIRouter(prefix="/rooms")

    def find(index: int) -> Station:
        if not 0 <= index < len(stations):
            raise HTTPException(404, "there is no such room")
        return stations[index]

    @routes.get("")
    async def rooms() -> Response:
        return json_response([_status(station, archive) for station in stations])

    @routes.get("/{index}/frame")
    async def frame(
        index: int, after: int = -1, side: Annotated[int, Query(ge=16)] = 1920
    ) -> Response:
        """The first frame after number `after`, or no content if none comes soon."""
        video = find(index).video
        for _ in range(_FRAME_WAIT_STEPS):
            number = video.frames
            if number != after:
                jpeg = await asyncio.to_thread(video.jpeg, side)
                return Response(jpeg, 200 if jpeg else 204, {"X-Frame": str(number)}, "image/jpeg")
            await asyncio.sleep(_FRAME_WAIT_STEP_S)
        return Response(status_code=204)

    @routes.post("/{index}/pause")
    def pause(index: int) -> None:
        find(index).pause(True)

    @routes.post("/{index}/resume")
    def resume(index: int) -> None:
        find(index).pause(False)

    @routes.post("/{index}/start")
    def start(index: int, details: Details | None = None) -> None:
        find(index).start_procedure(details.case if details else None)

    @routes.post("/{index}/end")
    def end(index: int, name: str) -> None:
        find(index).end_procedure(archive.stem_of(name))

    @routes.post("/{index}/caecum")
    def mark_caecum(index: int, name: str) -> None:
        recorder = find(index).recorder
        progress = recorder.progress()
        # The record's times are whole milliseconds, and the mark may not lie after its end.
        changes = progress and {"caecum_s": int(1000 * progress.elapsed_s) / 1000}
        if not changes or recorder.edit(archive.stem_of(name), None, changes) is None:
            raise HTTPException(409, "this procedure has ended")

    return routes


def _status(station: Station, archive: Archive) -> dict[str, Any]:
    recorder = station.recorder
    progress = recorder.progress()
    procedure = None
    if progress:
        procedure = summarise_procedure(archive.name_of(progress.stem), progress.report)
        procedure["clock"] = wording.clock(progress.elapsed_s)
    return station.status() | {
        "procedure": procedure,
        "saving_problem": recorder.problem,
        "last_report": archive.name_of(recorder.last_stem) if recorder.last_stem else None,
    }
