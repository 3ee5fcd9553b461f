"""What a kind of power switch must provide."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from backend.bench.errors import UserError


class SwitchFailed(UserError):
    """Its message is stored, so it holds no URL, no password, and nothing that the switch said."""


class Switch(BaseModel):
    """One outlet. Its fields are its settings, which are stored encrypted, and each is a field of the plug's form.

    A setting is text, an integer or a Literal. Kinds that give one the same name share its field.
    """

    # Stored settings may include those of other kinds.
    model_config = ConfigDict(frozen=True, extra="ignore", hide_input_in_errors=True)

    kind: ClassVar[str]
    title: ClassVar[str]
    turns_on_by_itself: ClassVar[bool] = False
    """Then it is only ever told to switch off."""

    def __repr_args__(self) -> list[tuple[str, str]]:
        return []

    @property
    @abstractmethod
    def location(self) -> str:
        """Which outlet it is, for operators to read. No secret."""

    @abstractmethod
    def set_power(
        self, *, on: bool, off_s: int = 0, before_sending: Callable[[], None] = lambda: None
    ) -> None:
        """Blocks for a bounded time, and raises SwitchFailed unless it is done. `off_s` is how long it should stay off.

        `before_sending` is called at the last moment, and may raise to call it off.
        """

    def errors(self) -> dict[str, str]:
        """What the form should refuse, by setting."""
        return {}

    def is_same_as(self, other: "Switch") -> bool:
        """True in doubt, since a power cycle must mind every device on its outlet."""
        return (self.kind, self.location) == (other.kind, other.location)
