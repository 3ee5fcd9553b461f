"""What the web server has only so much of."""

from collections import Counter
from contextlib import ExitStack

from backend.common.refusals import Refusal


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
