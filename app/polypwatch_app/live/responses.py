"""How the page's server answers."""

import json

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError

from polypwatch import BadInputError
from polypwatch_app.reports.archive import MissingReportError


def json_response(content: object, status: int = 200) -> Response:
    """In ASCII, which can also carry a file's name that is not Unicode."""
    return Response(json.dumps(content), status, media_type="application/json")


def explain_errors(app: FastAPI) -> None:
    """Every error that a user can cause gets a `detail` that the page can show."""

    @app.exception_handler(BadInputError)
    def refuse(_: Request, error: BadInputError) -> Response:
        status = 404 if isinstance(error, MissingReportError) else 400
        return json_response({"detail": str(error)}, status)

    @app.exception_handler(RequestValidationError)
    def name_the_field(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return json_response({"detail": f"{first['loc'][-1]}: {first['msg']}"}, 400)

    @app.exception_handler(OSError)
    def blame_the_disk(_: Request, error: OSError) -> Response:
        return json_response({"detail": f"cannot write the report: {error.strerror}"}, 507)
