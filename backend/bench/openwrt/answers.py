"""A server's JSON, and the reasons why there is no image."""

from collections.abc import Iterable
from typing import Annotated, ClassVar, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from backend.bench.errors import UserError
from backend.bench.messages import printable

# These become parts of addresses, so none can be `..` or hold a `/`, `?` or `%` of its own.
SEGMENT_PATTERN = r"[A-Za-z0-9_][A-Za-z0-9_.,+~=-]*"
Segment = Annotated[str, StringConstraints(pattern=rf"^{SEGMENT_PATTERN}$", max_length=200)]
TARGET_PATTERN = f"{SEGMENT_PATTERN}/{SEGMENT_PATTERN}"
RelativePath = Annotated[
    str, StringConstraints(pattern=rf"^{SEGMENT_PATTERN}(/{SEGMENT_PATTERN})*$", max_length=400)
]
Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F]{64}$", to_lower=True)]


class NotYet(UserError):
    """Ordinary, such as an outage or a target that is still being built. Try again later."""


class Refused(UserError):
    """Trying again will not help until a person has changed something."""


class Candidate(NamedTuple):
    id: str
    title: str


class AmbiguousProfile(UserError):
    """Several profiles claim the board, and only someone who can see the router knows which it is."""

    def __init__(self, candidates: Iterable[Candidate]) -> None:
        self.candidates = list(candidates)
        listed = ", ".join(f"{each.id} ({each.title})" for each in self.candidates)
        super().__init__(f"Several profiles fit this router. Choose one of: {listed}.")


def quoted(text: str, limit: int = 200) -> str:
    """A server's or a router's words, as one line that is fit to store and show."""
    return " ".join(printable(text[: 10 * limit]).split())[:limit]


class Answer(BaseModel):
    """Upstream adds fields in every release, so unknown ones are passed over."""

    model_config = ConfigDict(frozen=True, extra="ignore")

    what: ClassVar[str]
    """Its name in a message."""

    @classmethod
    def read(cls, data: bytes) -> Self:
        """Whatever is wrong with it may be gone in an hour."""
        try:
            return cls.model_validate_json(data)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))
            cause = quoted(f"{place}: {problem['msg']}" if place else problem["msg"])
            raise NotYet(f"{cls.what} is damaged, or is not what OpenWrt's server sends ({cause}).") from None
