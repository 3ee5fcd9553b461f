"""Serves the script that contributors run on their routers."""

from functools import lru_cache

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.http import require_safe

from backend.bench.uploads.script import write_script

_script_for = lru_cache(maxsize=1)(write_script)


@require_safe
def router_script(request: HttpRequest) -> HttpResponse:
    """As plain text, so that a browser shows it to whoever wants to read it first."""
    return HttpResponse(_script_for(settings.SITE_URL), content_type="text/plain; charset=utf-8")


urlpatterns = [path("bench.sh", router_script, name="router_script")]
