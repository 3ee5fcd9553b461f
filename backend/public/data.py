"""The open data, and its terms."""

from django.db.models import Count
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_safe

from backend.config.tables import Column, Table, exported
from backend.results.dump import compressed_dump
from backend.results.models import Result

DUMP_NAME = "tunnelbench.jsonl.gz"


@require_safe
def data(request: HttpRequest) -> HttpResponse:
    terms = Result.objects.settled().values("origin", "licence").annotate(results=Count("pk"))
    rows = list(terms.order_by("origin", "licence"))
    columns = [Column(key, key.capitalize()) for key in ("origin", "licence", "results")]
    return exported(request, Table("licences", columns, rows)) or render(
        request, "public/data.html", {"terms": rows, "dump_name": DUMP_NAME}
    )


@require_safe
def dump(request: HttpRequest) -> StreamingHttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{DUMP_NAME}"', "X-Robots-Tag": "noindex"}
    return StreamingHttpResponse(compressed_dump(), content_type="application/gzip", headers=headers)


urlpatterns = [path("data/", data, name="data"), path(f"data/{DUMP_NAME}", dump, name="dump")]
