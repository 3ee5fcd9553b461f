"""This code beside that of the folder which BENCHMARK_OTHER names, on the same results and in the same run."""

import os
import statistics
from contextlib import ExitStack
from pathlib import Path

import pytest

from backend.common.installation import paths
from tests.benchmarks.scale.figures import percentile
from tests.benchmarks.scale.serving import answers_in_turn, serving
from tests.benchmarks.scale.visits import KINDS, REQUESTS, UNTIMED_REQUESTS, addresses

pytestmark = pytest.mark.timeout(3 * 3600)

# Each web process has a cache of its own.
WARMING_ROUNDS = 3


def compare(sites, kind, is_cached, figures):
    """Returns the ratio of the p95s."""
    urls = addresses(kind, REQUESTS)
    answers_in_turn(
        sites, urls * WARMING_ROUNDS if is_cached else addresses(kind, UNTIMED_REQUESTS, "starting")
    )
    answers = answers_in_turn(sites, urls).values()
    times = [[each.seconds * 1000 for each in own] for own in answers]
    medians, p95s = [*map(statistics.median, times)], [percentile(each, 95) for each in times]
    parts = [
        f"{name} {own:.1f} / {other:.1f} ms = {own / other:.2f}"
        for name, (own, other) in {"median": medians, "p95": p95s}.items()
    ]
    if is_cached:
        parts.append("hits " + " / ".join(str(sum(each.is_cached for each in own)) for own in answers))
    figures.note(f"  {kind.replace('_', ' ')}: {', '.join(parts)}")
    return p95s[0] / p95s[1]


@pytest.mark.parametrize("cache", ["off", "on"])
def test_against_another_checkout(cache, sizes, copies, figures):
    other = Path(os.environ["BENCHMARK_OTHER"]).resolve()
    variables = {"page_cache_mb": 0} if cache == "off" else {}
    for size in sizes:
        urls = {each: copies.url(size, each) for each in (paths.ROOT, other)}
        with ExitStack() as stack:
            sites = {each: stack.enter_context(serving(url, each, **variables)) for each, url in urls.items()}
            figures.note(f"this checkout / the other, at {size:,} with the cache {cache}:")
            ratios = [compare(sites, kind, cache == "on", figures) for kind in KINDS]
        text = (
            f"  p95 ratios: geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}"
        )
        figures.judge(text, "none above 1", max(ratios) <= 1)
