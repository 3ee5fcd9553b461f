"""Declares the API's errors in its schema, so that no route has to."""

from typing import Any

_ERROR = {
    "title": "Error",
    "type": "object",
    "properties": {"detail": {"type": "string", "description": "What went wrong, and what to do"}},
    "required": ["detail"],
}
_MEANINGS = {
    400: "The body is not JSON",
    401: "No valid token or session",
    403: "The role, the token's scope or the CSRF token is lacking, or it is someone else's",
    404: "There is nothing with this id",
    413: "The body is too large",
    422: "A value is invalid, or the request is refused",
    429: "Too many requests or unknown tokens. `Retry-After` gives the seconds to wait.",
    503: "The site is busy, or its disk is full. `Retry-After` gives the seconds to wait.",
}


def declared(status: int) -> dict[int, Any]:
    """An entry of a route's responses."""
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    return {status: {"description": _MEANINGS[status], "content": content}}


def declare_errors(schema: dict[str, Any]) -> None:
    schema["components"]["schemas"]["Error"] = _ERROR
    for path, operations in schema["paths"].items():
        for operation in operations.values():
            for status in _statuses(operation) + [503] * ("/submissions" in path):
                operation["responses"].setdefault(status, declared(status)[status])


def _statuses(operation: dict[str, Any]) -> list[int]:
    takes_body, takes_credentials = "requestBody" in operation, "security" in operation
    return sorted(
        [422]
        + [400, 413] * takes_body
        + [401, 403, 429] * takes_credentials
        + [404] * (takes_body or any(each["in"] == "path" for each in operation["parameters"]))
    )
