"""The open data, and its terms."""

import time
from collections.abc import Iterator
from contextlib import ExitStack

import pglock
from django.db import connection
from django.db.models import Sum
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_safe

from backend.common.addresses import client_address
from backend.common.refusals import Refusal, plain_refusal
from backend.common.tables import Column, Table, exported
from backend.results.aggregates.counts import counts_by
from backend.results.dump import compressed_dump

DUMP_NAME = "tunnelbench.jsonl.gz"
# Each keeps a thread and a database connection for as long as it lasts.
DUMPS_AT_ONCE = 2
RETRY_AFTER_S = 120


@require_safe
def data(request: HttpRequest) -> HttpResponse:
    terms = counts_by("kind").values("origin", "licence").annotate(results=Sum("results"))
    rows = list(terms.order_by("origin", "licence"))
    columns = [Column(key, key.capitalize()) for key in ("origin", "licence", "results")]
    return exported(request, Table("licences", columns, rows)) or render(
        request, "public/data.html", {"terms": rows, "dump_name": DUMP_NAME}
    )


@require_safe
def dump(request: HttpRequest) -> HttpResponseBase:
    headers = {"Content-Disposition": f'attachment; filename="{DUMP_NAME}"', "X-Robots-Tag": "noindex"}
    if request.method == "HEAD":
        return StreamingHttpResponse([], content_type="application/gzip", headers=headers)
    try:
        download = _Download(client_address(request))
    except Refusal as error:
        return plain_refusal(error)
    # The place then goes with the connection when the request ends, even if a failure drops this response unclosed.
    connection.close_at = time.monotonic()
    return StreamingHttpResponse(download, content_type="application/gzip", headers=headers)


class _Download:
    """Holds a reader's place until the response is closed.

    Not a generator: were that dropped, the garbage collector would unlock in the middle of another query, and hang.
    """

    def __init__(self, address: str) -> None:
        with ExitStack() as held:
            if not held.enter_context(pglock.advisory(f"dump for {address}", timeout=0)):
                raise Refusal("Your address is downloading the dump already.", 429, RETRY_AFTER_S)
            slots = (pglock.advisory(f"dump slot {each}", timeout=0) for each in range(DUMPS_AT_ONCE))
            if not any(map(held.enter_context, slots)):
                raise Refusal(
                    "As many people are downloading the dump as the site allows.", 503, RETRY_AFTER_S
                )
            self._held = held.pop_all()

    def __iter__(self) -> Iterator[bytes]:
        return compressed_dump()

    def close(self) -> None:
        self._held.close()


urlpatterns = [path("data/", data, name="data"), path(f"data/{DUMP_NAME}", dump, name="dump")]
