"""/metrics for Prometheus, and /healthz and /readyz for load balancers and Compose.

Redis is left out of the last two: without it every page works, and work is only late.
"""

from django.db import Error, OperationalError, connection
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from ninja.errors import HttpError
from prometheus_client import generate_latest

from backend.accounts.access import is_operator
from backend.accounts.api import REFUSAL_HEADERS, Token
from backend.accounts.models import ApiToken
from backend.common import migration_state
from backend.monitoring.metrics import LabCollector
from backend.web import disk

# Every version of Prometheus reads this one.
TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
NO_DATABASE = "The database does not answer."
_scraper = Token(ApiToken.Scope.METRICS, operators_only=True)


@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    """A scraper would follow a redirect to the login page, and report only that it cannot parse it."""
    try:
        if _scraper(request) or is_operator(request):
            return _collected(request)
    except HttpError as refusal:
        return _answer(refusal.message, refusal.status_code)
    except OperationalError:
        return _answer(NO_DATABASE, 503)
    if request.user.is_authenticated:
        return _answer("This is for the lab's operators.", 403)
    return _answer("Send an operator's token with the scope 'metrics' as 'Authorization: Bearer TOKEN'.", 401)


@require_safe
def _collected(request: HttpRequest) -> HttpResponse:
    return HttpResponse(generate_latest(LabCollector()), content_type=TEXT_FORMAT)


@never_cache
def healthz(request: HttpRequest) -> HttpResponse:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error:
        return _answer(NO_DATABASE, 503)
    return _answer("ok", 200)


@never_cache
def readyz(request: HttpRequest) -> HttpResponse:
    if disk.is_full():
        return _answer(disk.FULL, 503)
    try:
        differs = any(migration_state.difference())
    except Error:
        return _answer(NO_DATABASE, 503)
    return _answer("The database does not fit this version.", 503) if differs else _answer("ok", 200)


def _answer(text: str, status: int) -> HttpResponse:
    headers = REFUSAL_HEADERS.get(status)
    return HttpResponse(f"{text}\n", status=status, content_type="text/plain", headers=headers)
