"""Map exceptions to an HTTP status and the body `{"error": message}`."""

from collections.abc import Mapping

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse

from earmark.errors import (
    AudioError,
    EarmarkError,
    NotFoundError,
    UnavailableError,
    UsageError,
    format_os_error,
)
from earmark.web.path_escaping import escape_surrogates

# A subclass precedes its base class.
_STATUS_CODES = {
    UsageError: 400,
    NotFoundError: 404,
    UnavailableError: 409,
    AudioError: 422,
    EarmarkError: 503,
}
# By Pydantic's error type, and formatted with the error's context.
_VALIDATION_MESSAGES = {
    "greater_than_equal": "must be at least {ge:g}",
    "less_than_equal": "must be at most {le:g}",
    "string_too_long": "must have at most {max_length} characters",
    "too_long": "must have at most {max_length} items",
    "string_pattern_mismatch": "must match the pattern {pattern}",
    "literal_error": "must be {expected}",
    **dict.fromkeys(["finite_number", "float_parsing", "float_type"], "must be a finite number"),
    **dict.fromkeys(["int_parsing", "int_from_float", "int_type"], "must be a whole number"),
}


class Refusal(BaseModel):
    """The body of an error response."""

    error: str


def create_error_response(
    status_code: int, message: str, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    """Return the response to a request that failed."""
    return JSONResponse({"error": escape_surrogates(message)}, status_code, headers)


def register_error_handlers(app: FastAPI) -> None:
    """Make `app` send an error response for every exception that is not a programming error."""

    @app.exception_handler(EarmarkError)
    async def handle_earmark_error(request: Request, error: EarmarkError) -> JSONResponse:
        status_code = next(code for base, code in _STATUS_CODES.items() if isinstance(error, base))
        message = request.app.state.earmark.uploads.strip_directories(str(error))
        return create_error_response(status_code, message)

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> JSONResponse:
        details = error.errors()[0]
        location = [part for part in details["loc"] if isinstance(part, str)]
        template = _VALIDATION_MESSAGES.get(details["type"])
        message = template.format(**details.get("ctx", {})) if template else details["msg"]
        return create_error_response(422, f"{'.'.join(location[1:] or location)}: {message}")

    @app.exception_handler(HTTPException)
    async def handle_http_exception(_: Request, error: HTTPException) -> JSONResponse:
        return create_error_response(error.status_code, error.detail, error.headers)

    @app.exception_handler(ClientDisconnect)
    async def handle_disconnect(*_: object) -> JSONResponse:
        return create_error_response(400, "the client disconnected during the request")

    @app.exception_handler(OSError)
    async def handle_os_error(_: Request, error: OSError) -> JSONResponse:
        return create_error_response(503, f"I/O error on the server: {format_os_error(error)}")
