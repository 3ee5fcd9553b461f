"""The part of a long list that one page or one answer holds."""

from collections.abc import Sequence
from typing import NamedTuple, Self, TypeVar

ItemT = TypeVar("ItemT")
ROWS_ON_A_PAGE = 25


class Window(NamedTuple):
    offset: int = 0
    limit: int | None = ROWS_ON_A_PAGE
    is_page: bool = True
    """A page past the end is the last one, and a list of builds starts with the newest."""
    total: int = 0

    @classmethod
    def of_page(cls, number: str | None) -> Self:
        is_valid = number and number.isdecimal() and len(number) < 10
        return cls(max(int(number or 1) - 1, 0) * ROWS_ON_A_PAGE if is_valid else 0)

    def onto(self, total: int) -> Self:
        last = max(total - 1, 0) // ROWS_ON_A_PAGE * ROWS_ON_A_PAGE
        return self._replace(total=total, offset=min(self.offset, last) if self.is_page else self.offset)

    def cut(self, items: Sequence[ItemT]) -> Sequence[ItemT]:
        return items[self.offset : self.end]

    @property
    def end(self) -> int:
        return self.total if self.limit is None else min(self.offset + self.limit, self.total)

    @property
    def is_partial(self) -> bool:
        return self.end - self.offset < self.total

    @property
    def previous_page(self) -> int:
        """Zero if there is none."""
        return self.offset // ROWS_ON_A_PAGE

    @property
    def next_page(self) -> int:
        return self.previous_page + 2 if self.end < self.total else 0


FIRST_PAGE = Window()
EVERYTHING = Window(limit=None, is_page=False)
