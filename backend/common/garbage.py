"""Moves a web process's garbage collection, which takes a third as long as a page, to after the answer is sent."""

import gc

from django.core.signals import request_finished

ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000
# For an answer that streams for minutes.
ALLOCATIONS_THAT_CANNOT_WAIT = 100_000
# As in Python's own rule.
COLLECTIONS_FOR_AN_OLDER_ONE = 10


def collect_between_requests() -> None:
    """Call it when all modules are loaded, so that the collector never walks them."""
    gc.freeze()
    gc.set_threshold(ALLOCATIONS_THAT_CANNOT_WAIT)
    request_finished.connect(collect_if_due)


def collect_if_due(**_: object) -> None:
    allocations, *collections = gc.get_count()
    if allocations >= ALLOCATIONS_BETWEEN_COLLECTIONS:
        due = [age for age, count in enumerate(collections, 1) if count >= COLLECTIONS_FOR_AN_OLDER_ONE]
        gc.collect(max(due, default=0))
