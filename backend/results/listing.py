"""Lists of results, at a cost that does not grow with their number."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.core.paginator import Page, Paginator
from django.db import OperationalError, connection, transaction
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from psycopg.errors import QueryCanceled

from backend.bench.errors import UserError
from backend.config.pages import PAGE_SIZE
from backend.results.derived import catch_up
from backend.results.models import Result
from backend.results.tallies import tallied

# Where no tally tells, counting stops here.
MOST_COUNTED = 1000
# Skipping a row costs as much as reading it.
MOST_SKIPPED = 10_000
LONGEST_SEARCH_MS = 3000


class TooSlow(UserError):
    pass


@dataclass(frozen=True)
class Count:
    number: int
    is_exact: bool
    """If not, there are more."""

    def __str__(self) -> str:
        return f"{self.number:,}" if self.is_exact else f"more than {self.number:,}"


@dataclass(frozen=True)
class Listing:
    """Settled results, newest first."""

    equal_to: Mapping[str, Any]
    """By column, as in `{"model_id": 7}`. A tally may know how many these are."""
    condition: Q | None = None

    def results(self) -> QuerySet[Result]:
        return Result.objects.settled().filter(self.condition or Q(), **self.equal_to)

    def count(self, up_to: int = 0) -> Count:
        """Exact at least up to `up_to`."""
        number = tallied(self.equal_to) if not self.condition and catch_up() else None
        if number is not None:
            return Count(number, is_exact=True)
        most = max(up_to, MOST_COUNTED)
        found = self.results().order_by().values("visibility")[: most + 1].count()
        return Count(min(found, most), is_exact=found <= most)


class ResultPaginator(Paginator[Result]):
    """Its `count` is of the rows that the pages reach. `total` is the one to show."""

    def __init__(self, results: QuerySet[Result], total: Count) -> None:
        super().__init__(results, PAGE_SIZE)
        self.total = total
        known = total.number + (not total.is_exact)
        self.is_cut_short = known > MOST_SKIPPED
        self.count = min(known, MOST_SKIPPED)


def page_of_results(request: HttpRequest, listing: Listing) -> Page[Result]:
    """With each result's model and firmware."""
    asked = request.GET.get("page", "")
    number = int(asked) if asked.isdecimal() and len(asked) < 10 else 1
    results = listing.results()
    paginator = ResultPaginator(results, listing.count(min(number * PAGE_SIZE, MOST_SKIPPED)))
    page = paginator.get_page(number)
    page.object_list = in_full(results[page.start_index() - 1 : page.end_index()]) if paginator.count else []
    return page


def in_full(chosen: QuerySet[Result]) -> list[Result]:
    """Joins only the rows that were chosen, and not those that were skipped or sorted on the way."""
    return list(Result.objects.filter(pk__in=chosen.values("pk")).select_related("model", "firmware"))


@contextmanager
def in_good_time() -> Iterator[None]:
    """For searches that anyone can ask for, and that may have no index."""
    try:
        with transaction.atomic():
            with connection.cursor() as cursor:
                cursor.execute("SELECT set_config('statement_timeout', %s, true)", [str(LONGEST_SEARCH_MS)])
            yield
    except OperationalError as error:
        if not isinstance(error.__cause__, QueryCanceled):
            raise
        raise TooSlow(
            "This search takes too long. Add a model, a firmware or a tunnel to it, or take the open-data dump."
        ) from None
