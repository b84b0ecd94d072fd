"""The page's calls about reports. A procedure has its report's name from its start."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Body, HTTPException, Response

from polypwatch_app.live.recorder import Recorder
from polypwatch_app.live.responses import json_response
from polypwatch_app.live.summaries import review_choices, summarise_procedure
from polypwatch_app.reports import Report, wording
from polypwatch_app.reports.archive import Archive, Listing
from polypwatch_app.reports.page import render_page

_LONGEST_LIST = 200


def report_routes(recorders: Sequence[Recorder], archive: Archive) -> APIRouter:
    routes = APIRouter(prefix="/reports")

    def load(name: str) -> Report:
        stem = archive.stem_of(name)
        for recorder in recorders:
            progress = recorder.progress()
            if progress and progress.stem == stem:
                return progress.report
        return archive.load(stem)

    @routes.get("")
    def search(day: str = "", room: str = "", case: str = "") -> Response:
        listings = archive.listings()
        found = [listing for listing in listings if listing.matches(day, room, case)]
        return json_response(
            {
                "reports": [_row(listing) for listing in found[:_LONGEST_LIST]],
                "found": len(found),
                "total": len(listings),
                "rooms": sorted({listing.room for listing in listings if listing.room}),
            }
        )

    @routes.get("/page")
    def page(name: str) -> Response:
        """It is made anew from the JSON, so no stored HTML ever runs in the page."""
        stem = archive.stem_of(name)
        report = archive.load(stem)
        content = {"html": render_page(report), "file": f"{stem.name}.report.html"}
        return json_response(summarise_procedure(name, report) | content)

    @routes.get("/choices")
    def choices(name: str) -> Response:
        return json_response(review_choices(load(name)))

    @routes.get("/picture")
    def picture(name: str, finding: int) -> Response:
        for each in load(name).polyps:
            if each.id == finding:
                return json_response(each.picture)
        raise HTTPException(404, f"there is no finding #{finding}")

    @routes.post("/edit")
    def edit(
        name: str, changes: Annotated[dict[str, Any], Body()], finding: int | None = None
    ) -> None:
        stem = archive.stem_of(name)
        if not any(recorder.edit(stem, finding, changes) for recorder in recorders):
            archive.edit(stem, finding, changes)

    return routes


def _row(listing: Listing) -> dict[str, Any]:
    length = None if listing.duration_s is None else wording.duration(listing.duration_s)
    return vars(listing) | {"date": wording.date(listing.date), "length": length}
