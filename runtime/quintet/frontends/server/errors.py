"""Every refusal has one shape: `{"error": {"code": ..., "message": ...}}`."""

import logging
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.responses import Response

import quintet

Code = Literal[
    "invalid",
    "unauthorized",
    "forbidden",
    "not_found",
    "method_not_allowed",
    "timeout",
    "conflict",
    "too_large",
    "too_many",
    "internal",
    "unavailable",
]
STATUSES: Mapping[Code, int] = {
    "invalid": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "timeout": 408,
    "conflict": 409,
    "too_large": 413,
    "too_many": 429,
    "internal": 500,
    "unavailable": 503,
}
_CODES = {status: code for code, status in STATUSES.items()}
_CAUSES: Mapping[type[Exception], Code] = {
    quintet.ConfigError: "invalid",
    quintet.SessionNotFound: "not_found",
    quintet.SessionBusy: "conflict",
    quintet.WorkspaceError: "conflict",
    quintet.StoreError: "unavailable",
}
_HEADERS: Mapping[Code, Mapping[str, str]] = {
    "unauthorized": {"WWW-Authenticate": "Bearer"},
    "too_many": {"Retry-After": "1"},
}
log = logging.getLogger("quintet.server")


class Problem(Struct, frozen=True):
    code: Code
    message: str


class ErrorBody(Struct, frozen=True):
    error: Problem


class Refusal(quintet.QuintetError):
    """An error that ends a request with this code's status."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code: Code = code


def respond(_: object, error: Exception) -> Response:
    problem = _problem(error)
    headers = error.headers if isinstance(error, HTTPException) else _HEADERS.get(problem.code)
    return Response(quintet.to_json(ErrorBody(problem)), STATUSES[problem.code], headers, "application/json")


def _problem(error: Exception) -> Problem:
    if isinstance(error, Refusal):
        return Problem(error.code, str(error))
    if isinstance(error, HTTPException):
        return Problem(_CODES.get(error.status_code, "invalid"), f"{error.detail}. openapi.json lists the routes.")
    if code := next((code for cause, code in _CAUSES.items() if isinstance(error, cause)), None):
        return Problem(code, str(error))
    log.error("A request failed", exc_info=error)
    return Problem("internal", "The server met an error of its own. Its log has the cause.")
