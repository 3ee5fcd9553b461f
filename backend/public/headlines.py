"""Which firmware series gives a model's headline, and which stand beside it, in rankings and comparisons alike."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TypeVar

from backend.bench.results.categories import series_newness

# Of newer series, and as many again of the headline's own.
MOST_BESIDE = 3

FigureT = TypeVar("FigureT")


@lru_cache(maxsize=1024)
def newness(series: str) -> str:
    """Sorts by its bytes as `series_newness` does, so that a query can sort by it too."""
    is_openwrt, number, name = series_newness(series)
    major, minor = (*number, 0)[:2]
    return f"{is_openwrt:d}{major + 1:05}{minor:04}{name}"


def headline_and_newer(
    figures: Iterable[FigureT], precedence: Callable[[FigureT], tuple[int, str]]
) -> tuple[FigureT, list[FigureT]]:
    """Of one figure for each series. `precedence` gives its merit and its `newness`.

    The best supported leads, and of those the newest. Newer but weaker ones follow, the best supported first.
    """
    headline, *others = sorted(figures, key=precedence, reverse=True)
    return headline, [each for each in others if precedence(each)[1] > precedence(headline)[1]][:MOST_BESIDE]
