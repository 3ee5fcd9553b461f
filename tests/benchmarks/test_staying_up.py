"""How much slower pages are while strangers stall connections and send the costliest uploads."""

import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.benchmarks.scale.serving import get
from tests.support.costly_uploads import costliest
from tests.support.services import quick_site, wait_for
from tests.support.visitors import fill
from tests.support.web import Visitors, answer_on

PAGES = ("/healthz", "/", "/leaderboard/", "/submit/", "/api/v1/leaderboard")
STALLED, UPLOADS = 50, 20
REST_S, LOAD_S = 10, 40
# Before the site would end them.
STALLS_RENEWED_S = 10
AIM = 3


def timed(site, duration_s):
    times, deadline = {page: [] for page in PAGES}, time.monotonic() + duration_s
    while time.monotonic() < deadline:
        for page in PAGES:
            times[page].append(get(site, page).seconds)
    return times


@contextmanager
def under_load(site, uploads):
    """Each sender has an address of its own, and sends again as soon as it has an answer. Yields their statuses."""
    is_over, statuses = threading.Event(), []

    def stall():
        while not is_over.is_set():
            with Visitors(site.port) as visitors:
                visitors.stall(STALLED)
                is_over.wait(STALLS_RENEWED_S)

    def send(number):
        while not is_over.is_set():
            with Visitors(site.port) as visitors:
                statuses.append(answer_on(visitors.upload(uploads[number % len(uploads)], number)).status)

    with ThreadPoolExecutor(UPLOADS + 1) as threads:
        running = [threads.submit(stall), *(threads.submit(send, number) for number in range(UPLOADS))]
        try:
            yield statuses
        finally:
            is_over.set()
    for each in running:
        each.result()


def test_pages_beside_stalled_connections_and_costly_uploads(tmp_path, show):
    uploads = [data for _, data in costliest().values()]
    variables = {"TUNNELBENCH_PAGE_CACHE_MB": "0", "TUNNELBENCH_TRUSTED_PROXIES": "1"}
    with quick_site(tmp_path / "home", env=variables) as site:
        fill(site, tmp_path)
        wait_for(lambda: " ready." in (site.home / "logs/jobs.log").read_text(), "the workers")
        timed(site, 3)
        before = timed(site, REST_S)
        with under_load(site, uploads) as statuses:
            loaded = timed(site, LOAD_S)
        after = timed(site, REST_S)

    show(
        f"{STALLED} stalled connections and {UPLOADS} uploads, answered {dict(Counter(statuses))}. Aim: {AIM} times."
    )
    for page in PAGES:
        figures = []
        for name, summary in (
            ("median", statistics.median),
            ("p95", lambda each: statistics.quantiles(each, n=20)[-1]),
        ):
            rest_s, loaded_s = summary(before[page] + after[page]), summary(loaded[page])
            figures.append(
                f"{name} {rest_s * 1000:5.1f} to {loaded_s * 1000:5.1f} ms, {loaded_s / rest_s:.2f} times"
            )
        show(f"{page:20} {'; '.join(figures)}; slowest {max(loaded[page]) * 1000:.0f} ms")
    assert 201 in statuses
    assert set(statuses) <= {201, 429, 503}
