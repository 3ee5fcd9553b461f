"""Readers of measuring tools' output. They never raise on bad text, and what the text does not say is None.

Each module that defines `READER`, here or in a subpackage, is found by its presence alone.
"""

from functools import cache

from backend.bench.discovery import discover
from backend.bench.readers.contract import Reader


@cache
def readers() -> list[Reader]:
    return sorted(discover(__name__, "READER"), key=lambda each: (each.rank, each.title))


def list_tools(*others: str) -> str:
    """For users: `iperf3, iperf 2, ping or wg-bench`. wg-bench prints iperf3's output, so it has no reader."""
    names = [*(each.title for each in readers()), "wg-bench", *others]
    return f"{', '.join(names[:-1])} or {names[-1]}"
