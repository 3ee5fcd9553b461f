"""Sites of each size side by side, with the page cache off, and one request at a time."""

import statistics
from contextlib import ExitStack

import pytest

from tests.benchmarks.scale.databases import connected_to
from tests.benchmarks.scale.figures import percentile
from tests.benchmarks.scale.profiling import profile
from tests.benchmarks.scale.serving import answers_in_turn, serving
from tests.benchmarks.scale.visits import KINDS, REQUESTS, UNTIMED_REQUESTS, addresses

pytestmark = pytest.mark.timeout(3 * 3600)

LARGEST_GROWTH = 1.5


@pytest.fixture(scope="module")
def sites(copies, sizes):
    with ExitStack() as stack:
        urls = {size: copies.url(size) for size in sizes}
        yield {size: stack.enter_context(serving(url, page_cache_mb=0)) for size, url in urls.items()}


@pytest.mark.parametrize("kind", KINDS)
def test_p95(kind, sites, sizes, copies, figures):
    answers_in_turn(sites, addresses(kind, UNTIMED_REQUESTS, "starting"))
    urls = addresses(kind, REQUESTS)
    times = {
        size: [each.seconds * 1000 for each in own] for size, own in answers_in_turn(sites, urls).items()
    }

    name, largest = kind.replace("_", " "), sizes[-1]
    p95s = {size: percentile(each, 95) for size, each in times.items()}
    for size, each in times.items():
        figures.note(f"{name} at {size:,}: median {statistics.median(each):.1f}, p95 {p95s[size]:.1f} ms")
    if len(sizes) == 1:
        return
    growth = p95s[largest] / p95s[sizes[-2]]
    text = f"{name}, p95 at {largest:,} over p95 at {sizes[-2]:,}: {growth:.2f}"
    figures.judge(text, f"at most {LARGEST_GROWTH}", growth <= LARGEST_GROWTH)
    if growth > LARGEST_GROWTH:
        tail = sorted(zip(times[largest], urls, strict=True), reverse=True)[: REQUESTS // 20 + 1]
        with connected_to(copies.url(largest)):
            lines = [*(f"{ms:7.0f} ms  {url}" for ms, url in tail), *profile(tail[-1][1])]
        figures.aside(
            "\n    ".join(["  From the slowest down to the p95, and the last one's profile:", *lines])
        )
