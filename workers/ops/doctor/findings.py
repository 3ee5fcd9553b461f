import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal
from urllib.parse import parse_qs, unquote, urlsplit

from backend.common.installation.variables import PREFIX

NAMES_SHOWN = 5


@dataclass(frozen=True)
class Finding:
    check: str
    outcome: Literal["ok", "warning", "failed", "skipped"]
    text: str
    cure: str = ""


Findings = Iterator[Finding]


def or_ok(check: str, findings: Iterable[Finding], text: str) -> list[Finding]:
    return list(findings) or [Finding(check, "ok", text)]


def some_of(names: list[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more


def quoted(error: Exception) -> str:
    """A driver's error may repeat what it was given."""
    text = str(error)
    for password in sorted(filter(None, _passwords()), key=len, reverse=True):
        text = text.replace(password, "***")
    return text


def _passwords() -> set[str]:
    found = {os.environ.get("PGPASSWORD", "")}
    for name, text in os.environ.items():
        if name.startswith(PREFIX) and name.endswith("_URL"):
            with suppress(ValueError):
                url = urlsplit(text)
                found |= {
                    url.password or "",
                    unquote(url.password or ""),
                    *parse_qs(url.query).get("password", []),
                }
    return found
