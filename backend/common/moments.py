"""Times that the API is given. Pydantic would take the year 2024 for as many seconds after 1970."""

from typing import Annotated

from pydantic import AwareDatetime, BeforeValidator
from pydantic_core import PydanticCustomError


def _refuse_number(value: object) -> object:
    try:
        float(str(value))
    except ValueError:
        return value
    raise PydanticCustomError("moment", "Input should be a date and time, such as 2026-01-31T12:00:00Z")


Moment = Annotated[AwareDatetime, BeforeValidator(_refuse_number)]
