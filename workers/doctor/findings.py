from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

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
