"""For load balancers and Compose. Redis is left out of both: without it every page works, and work is only late."""

from django.db import Error, connection
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache

from backend.common import migration_state
from backend.web import disk

NO_DATABASE = "The database does not answer."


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
    return HttpResponse(f"{text}\n", status=status, content_type="text/plain")
