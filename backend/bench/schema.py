"""What plans, testbed files and reports have in common."""

from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, FailFast, Field, StringConstraints

from backend.bench.uploads.limits import LABEL_CHARACTERS


class Strict(BaseModel):
    """Immutable data that refuses unknown fields, so that a misspelt one is not silently ignored."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, validate_default=True
    )


def check_name(text: str) -> str:
    for position, character in enumerate(text, start=1):
        if not character.isprintable():
            raise ValueError(
                "must be one line of text, without control characters or invisible ones. "
                f"Remove character {position} (U+{ord(character):04X})"
            )
    return text


Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100), AfterValidator(check_name)
]


def _storable(text: str) -> str:
    # PostgreSQL's text and jsonb take neither NUL nor half of a surrogate pair.
    # Text that needs no change is not copied.
    return (text if text.isascii() else text.encode(errors="replace").decode()).replace("\0", "\ufffd")


Text = Annotated[str, AfterValidator(_storable)]
Label = Annotated[str, StringConstraints(max_length=LABEL_CHARACTERS), AfterValidator(_storable)]
Scalar = bool | int | float | Label | None
# Far above any measurement, and low enough that no sum of figures overflows.
LARGEST_AMOUNT = 1e18
Amount = Annotated[float, Field(ge=0, le=LARGEST_AMOUNT)]
Tally = Annotated[int, Field(ge=0)]
Percent = Annotated[float, Field(ge=0, le=100)]
T = TypeVar("T")
# An error for each of a million bad entries would take more memory than the report.
Entries = Annotated[list[T], FailFast()]


def annotated_with(kind: type[T], model: type[BaseModel]) -> dict[str, T]:
    """By field, in the model's order."""
    fields = model.model_fields.items()
    return {name: each for name, field in fields for each in field.metadata if isinstance(each, kind)}
