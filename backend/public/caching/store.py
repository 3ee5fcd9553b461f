"""One process's cached pages, within a budget of bytes. The one that was asked for longest ago goes first."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakValueDictionary

# For the headers and Python's own objects.
OVERHEAD_BYTES = 2000
# So that one export does not push out all the pages.
LARGEST_SHARE = 1 / 32


class Key(NamedTuple):
    url: str
    takes_gzip: bool


class Page(NamedTuple):
    subject: str
    begun_at: float
    """Its view has seen all that was committed before."""
    headers: dict[str, str]
    content: bytes


@dataclass
class _Turn:
    lock: threading.Lock = field(default_factory=threading.Lock)


class Store:
    def __init__(self, budget_bytes: int) -> None:
        self.used_bytes = 0
        self._budget_bytes = budget_bytes
        self._pages: OrderedDict[Key, Page] = OrderedDict()
        self._turns: WeakValueDictionary[Key, _Turn] = WeakValueDictionary()
        self._lock = threading.Lock()

    def get(self, key: Key) -> Page | None:
        with self._lock:
            if page := self._pages.get(key):
                self._pages.move_to_end(key)
            return page

    def replace(self, key: Key, page: Page | None) -> None:
        with self._lock:
            self._drop(key)
            if page and _size(key, page) <= LARGEST_SHARE * self._budget_bytes:
                self._pages[key] = page
                self.used_bytes += _size(key, page)
            while self.used_bytes > self._budget_bytes:
                self._drop(next(iter(self._pages)))

    @contextmanager
    def turn_to_make(self, key: Key, *, patience_s: float) -> Iterator[bool]:
        """One thread at a time makes a page. Yields whether the turn came."""
        with self._lock:
            turn = self._turns.setdefault(key, _Turn())
        is_ours = turn.lock.acquire(timeout=patience_s)
        try:
            yield is_ours
        finally:
            if is_ours:
                turn.lock.release()

    def _drop(self, key: Key) -> None:
        if page := self._pages.pop(key, None):
            self.used_bytes -= _size(key, page)


def _size(key: Key, page: Page) -> int:
    return OVERHEAD_BYTES + len(key.url) + len(page.subject) + len(page.content)
