"""The error that users read."""

from collections.abc import Callable
from typing import ParamSpec

P = ParamSpec("P")


class UserError(Exception):
    """Something that a user can put right. The message names cause and cure, and is shown as it is."""


class Unsupported(UserError):
    """A device lacks what a case needs. The case is recorded as `unsupported`, and the others go on."""


def refusal_of(check: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> str | None:
    """The message with which `check` refuses, if it does."""
    try:
        check(*args, **kwargs)
    except UserError as error:
        return str(error)
    return None
