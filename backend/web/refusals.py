"""Answers that need neither a page's thread nor the database, and the capacities whose lack is their usual cause."""

from collections import Counter
from contextlib import ExitStack

from django.http import HttpResponse, JsonResponse
from django.template.loader import render_to_string

RETRY_AFTER_S = 30


class Refusal(Exception):
    def __init__(self, cause: str, status: int = 503) -> None:
        self.status, self.may_pass = status, status in (429, 503)
        super().__init__(f"{cause} Try again in {RETRY_AFTER_S} s." if self.may_pass else cause)

    def response(self, path: str) -> HttpResponse:
        if path.startswith("/api/"):
            response: HttpResponse = JsonResponse({"detail": str(self)})
        else:
            response = HttpResponse(render_to_string("refused.html", {"refusal": self}))
        response.status_code, response["Cache-Control"] = self.status, "no-store"
        response["Content-Length"] = len(response.content)
        if self.may_pass:
            response["Retry-After"] = RETRY_AFTER_S
        return response


class Capacity:
    """So much of something for all visitors together, of which one address may have a share."""

    def __init__(self, what: str, *, total: int, share: int) -> None:
        self._what, self._total, self._share = what, total, share
        self._held: Counter[str] = Counter()

    def take(self, held: ExitStack, address: str, amount: int = 1, *, by_force: bool = False) -> None:
        """It is given back when `held` is closed."""
        if not by_force:
            # Or what is larger than a share could never pass.
            if self._held[address] and self._held[address] + amount > self._share:
                raise Refusal(f"Your address has too many {self._what} under way.", 429)
            if self._held.total() + amount > self._total:
                raise Refusal(f"The site has too many {self._what} under way.")
        self._held[address] += amount
        held.callback(self._give_back, address, amount)

    def _give_back(self, address: str, amount: int) -> None:
        self._held[address] -= amount
        if not self._held[address]:
            del self._held[address]
