"""Makes text that may quote a device fit to be stored, mailed and printed."""

import re
from typing import Annotated

from pydantic import AfterValidator

MAX_CHARACTERS = 20_000
# Those that steer a terminal, turn text round, or cannot be stored.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# A login, with or without its URL's scheme, and a query, which is where tokens go.
_PASSWORDS = [
    (re.compile(r'://[^\s"]{1,500}@'), "://[login]@"),
    (re.compile(r"""(?<![^\s'"])[^\s'":/@]{1,100}+:(?!//)[^\s"@]{1,200}+@(?=\w)"""), "[login]@"),
    (re.compile(r'(://[^\s"?]{1,500}+)\?[^\s"]++'), r"\1?[query]"),
]


def without_passwords(text: str) -> str:
    """Package managers print a feed's or a proxy's URL as it is configured."""
    for pattern, mark in _PASSWORDS:
        text = pattern.sub(mark, text)
    return text


def shorten(text: str, characters: int = MAX_CHARACTERS) -> str:
    """Keep both ends: a command's error is usually at the last."""
    if len(text) <= characters:
        return text
    half = characters // 2 - 20  # so that a second pass leaves it alone
    return f"{text[:half]}\n[{len(text) - 2 * half} characters left out]\n{text[-half:]}"


def printable(text: str) -> str:
    """A line break could forge a line, and XML has no way to carry a control character."""
    return "".join(each if each.isprintable() else " " for each in text)


def harmless(text: str, characters: int = MAX_CHARACTERS) -> str:
    return _CONTROLS.sub("\ufffd", re.sub(r"\r\n?", "\n", shorten(text, characters)))


Message = Annotated[str, AfterValidator(lambda text: harmless(without_passwords(text)))]
