"""Sites of each size side by side, with the page cache off, and one request at a time."""

import os
import statistics
import time
from contextlib import ExitStack

import pytest
from django.http import QueryDict

from backend.public.leaderboard.forms import BoardFilter
from backend.public.leaderboard.leaderboard import leaderboard
from tests.benchmarks.scale.databases import connected_to
from tests.benchmarks.scale.figures import percentile
from tests.benchmarks.scale.profiling import profile
from tests.benchmarks.scale.serving import get, ranked, serving
from tests.benchmarks.scale.visits import KINDS, addresses
from tests.support.plain_ranking import plain_ranking

pytestmark = pytest.mark.timeout(3 * 3600)

REQUESTS = int(os.environ.get("BENCHMARK_REQUESTS", "150"))
# For the web's threads to connect, and its processes to compile their templates.
UNTIMED_REQUESTS = 10
LONGEST_P95_MS = 100
LARGEST_GROWTH = 1.5
RANKING_REPEATS = 9
LEAST_SPEED_UP = 30


@pytest.fixture(scope="module")
def sites(copies, sizes):
    with ExitStack() as stack:
        urls = {size: copies.url(size) for size in sizes}
        yield {size: stack.enter_context(serving(url, page_cache_mb=0)) for size, url in urls.items()}


def times_in_turn_ms(sites, urls):
    """Each address goes to every size before the next does, so that the machine's drift falls on all alike."""
    times, order = {size: [] for size in sites}, list(sites)
    for url in urls:
        for size in order:
            times[size].append(get(sites[size], url).seconds * 1000)
        order = order[1:] + order[:1]
    return times


@pytest.mark.parametrize("kind", KINDS)
def test_p95(kind, sites, sizes, copies, figures):
    times_in_turn_ms(sites, addresses(kind, UNTIMED_REQUESTS, "starting"))
    urls = addresses(kind, REQUESTS)
    times = times_in_turn_ms(sites, urls)

    name, largest = kind.replace("_", " "), sizes[-1]
    p95s = {size: percentile(each, 95) for size, each in times.items()}
    for size, each in times.items():
        text = f"{name} at {size:,}: median {statistics.median(each):.1f}, p95 {p95s[size]:.1f} ms"
        if size == largest:
            figures.judge(text, f"p95 under {LONGEST_P95_MS}", p95s[size] < LONGEST_P95_MS)
        else:
            figures.note(text)
    growth = 1
    if len(sizes) > 1:
        growth = p95s[largest] / p95s[sizes[-2]]
        text = f"{name}, p95 at {largest:,} over p95 at {sizes[-2]:,}: {growth:.2f}"
        figures.judge(text, f"at most {LARGEST_GROWTH}", growth <= LARGEST_GROWTH)
    if p95s[largest] >= LONGEST_P95_MS or growth > LARGEST_GROWTH:
        tail = sorted(zip(times[largest], urls, strict=True), reverse=True)[: REQUESTS // 20 + 1]
        with connected_to(copies.url(largest)):
            lines = [*(f"{ms:7.0f} ms  {url}" for ms, url in tail), *profile(tail[-1][1])]
        figures.aside(
            "\n    ".join(["  From the slowest down to the p95, and the last one's profile:", *lines])
        )


def seconds_of(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def front_board():
    form = BoardFilter(QueryDict())
    assert form.is_valid()
    return leaderboard(form).board


def test_against_a_plain_query(sites, sizes, copies, figures):
    size, site = sizes[-1], sites[sizes[-1]]
    with connected_to(copies.url(size)):
        board = front_board()
        expected = plain_ranking(board)
        items = ranked(site)
        rounds = [
            (
                seconds_of(lambda: plain_ranking(board)),
                seconds_of(front_board),
                get(site, "/api/v1/leaderboard").seconds,
            )
            for _ in range(RANKING_REPEATS)
        ]

    assert expected
    assert {each["model_id"] for each in items} == dict(expected).keys()
    plain_s, *own = map(statistics.median, zip(*rounds, strict=True))
    figures.note(
        f"plain query at {size:,}: {plain_s * 1000:.1f} ms, and the API agrees on all {len(expected):,} models"
    )
    for name, seconds in zip(("ranking alone", "ranking by a whole API request"), own, strict=True):
        text = f"{name} at {size:,}: {seconds * 1000:.1f} ms, {plain_s / seconds:.1f} times as fast"
        figures.judge(text, f"at least {LEAST_SPEED_UP}", plain_s / seconds >= LEAST_SPEED_UP)
