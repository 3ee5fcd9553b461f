"""A request that is turned away for its size, for coming too often, or because the site is busy or full."""

from django.http import HttpResponse, JsonResponse
from django.template.loader import render_to_string

from backend.bench.errors import UserError
from backend.bench.units import format_duration

RETRY_AFTER_S = 30


class Refusal(UserError):
    def __init__(self, cause: str, status: int = 503, wait_s: int = RETRY_AFTER_S) -> None:
        self.status, self.wait_s, self.may_pass = status, wait_s, status in (429, 503)
        super().__init__(f"{cause} Try again in {format_duration(wait_s)}." if self.may_pass else cause)

    def response(self, path: str) -> HttpResponse:
        """It needs neither a page's thread nor the database."""
        if path.startswith("/api/"):
            response: HttpResponse = JsonResponse({"detail": str(self)})
        else:
            response = HttpResponse(render_to_string("refused.html", {"refusal": self}))
        response["Cache-Control"], response["Content-Length"] = "no-store", len(response.content)
        return refused(response, self)


def refused(response: HttpResponse, error: Exception | None) -> HttpResponse:
    """Gives it a refusal's status. After any other error it keeps its own."""
    if isinstance(error, Refusal):
        response.status_code = error.status
        if error.may_pass:
            response["Retry-After"] = error.wait_s
    return response


def plain_refusal(error: UserError) -> HttpResponse:
    """For a request that wanted a file."""
    return refused(HttpResponse(str(error), status=400, content_type="text/plain; charset=utf-8"), error)
