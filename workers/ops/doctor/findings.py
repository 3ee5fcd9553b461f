"""What a check finds, and what makes a function a check."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, get_args
from urllib.parse import parse_qs, unquote, urlsplit

from backend.bench.errors import UserError
from backend.common.installation.variables import PREFIX

Outcome = Literal["ok", "warning", "failed", "skipped"]


@dataclass(frozen=True)
class Finding:
    check: str
    outcome: Outcome
    text: str
    cure: str = ""


Findings = Iterator[Finding]
Check = Callable[..., list[Finding]]
ok, warning, failed, skipped = (partial(Finding, "", each) for each in get_args(Outcome))


def check(name: str, otherwise: str = "") -> Callable[[Callable[..., Iterable[Finding]]], Check]:
    """With nothing found, it says `otherwise`, formatted with its arguments. If it breaks, that is a finding too."""

    def decorate(find: Callable[..., Iterable[Finding]]) -> Check:
        def run(*arguments: Any, skip_because: str | None = None) -> list[Finding]:
            found: list[Finding] = []
            try:
                found += [skipped(skip_because)] if skip_because else find(*arguments)
            except UserError as error:
                found.append(failed(str(error)))
            except Exception as error:
                cure = "Cure the other failures first. If there are none, this may be a fault in tunnelbench."
                found.append(failed(f"The check broke off: {type(error).__name__}: {quoted(error)}", cure))
            return [
                replace(each, check=name) for each in found or [ok(otherwise.format(*arguments))] if each.text
            ]

        return run

    return decorate


def quoted(error: Exception) -> str:
    """A driver's error may repeat what it was given."""
    text, passwords = str(error), {os.environ.get("PGPASSWORD", "")}
    for name, value in os.environ.items():
        if name.startswith(PREFIX) and name.endswith("_URL"):
            with suppress(ValueError):
                url = urlsplit(value)
                passwords |= {url.password or "", unquote(url.password or "")}
                passwords.update(parse_qs(url.query).get("password", []))
    for password in sorted(filter(None, passwords), key=len, reverse=True):
        text = text.replace(password, "***")
    return text
