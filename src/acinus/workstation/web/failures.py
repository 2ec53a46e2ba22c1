"""From an exception to an answer: JSON for the API, and a page for a person."""

from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from sqlalchemy.exc import DBAPIError, OperationalError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from acinus.errors import AcinusError
from acinus.files import printable
from acinus.workstation.refusals import RefusalError, StaleError
from acinus.workstation.store.trouble import lacks_room, log_trouble
from acinus.workstation.web.rendering import render
from acinus.workstation.web.site import BACKGROUND_HEADER


def handle_failures(app: FastAPI) -> None:
    expected = AcinusError, RequestValidationError, HTTPException, OperationalError, OSError
    for kind in (*expected, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _answer)


def _answer(request: Request, error: Exception) -> Response:
    status, message = _explain(error)
    if request.url.path.startswith("/api/") or BACKGROUND_HEADER in request.headers:
        stale = {"stale": True} if isinstance(error, StaleError) else {}
        challenge = {"www-authenticate": "Bearer"} if status == 401 else {}
        return JSONResponse({"error": message} | stale, status, challenge)
    if status == 401:
        wanted = request.url.path + f"?{request.url.query}" * bool(request.url.query)
        return RedirectResponse("/login" + f"?{urlencode({'next': wanted})}" * (wanted != "/"), 303)
    return render(request, "error.html", None, status, message=message)


def _explain(error: Exception) -> tuple[int, str]:
    if isinstance(error, AcinusError):
        return error.status if isinstance(error, RefusalError) else 422, printable(str(error))
    if isinstance(error, RequestValidationError):
        return 422, _first_fault(error)
    if isinstance(error, HTTPException):
        missing = error.status_code == 404
        return error.status_code, "There is nothing at this address." if missing else error.detail
    if isinstance(error, ClientDisconnect):
        return 400, "The request broke off."
    if isinstance(error, DBAPIError | OSError):
        log_trouble(error)
        if lacks_room(error):
            return 507, "The server's disk is full: try again once an administrator has made room."
        if isinstance(error, OSError):
            return 503, f"The server cannot use a file: {error.strerror or error}."
        return 503, "The database cannot be reached or written: try again in a while."
    return 500, "Acinus has met a fault of its own. The server's log has the details."


def _first_fault(error: RequestValidationError) -> str:
    """Never the value itself, which may be a password."""
    fault = error.errors()[0]
    if fault["type"] == "json_invalid" or fault["loc"] == ("body",):
        return "The request needs a JSON object, with the content type application/json."
    cause = {"missing": "it is needed", "extra_forbidden": "there is no such field"}
    text = cause.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    place = [f"row {part + 1}" if isinstance(part, int) else part for part in fault["loc"][1:]]
    name = ", ".join(part for part in place if part != "diagnosis" or len(place) == 1)
    message = f"{name.replace('_', ' ').capitalize()}: {text[0].lower()}{text[1:]}."
    return message.encode(errors="replace").decode()
