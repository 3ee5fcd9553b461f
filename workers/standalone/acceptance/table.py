"""The table that an owner sends us: plain text with a line for each check, and nothing private."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Place, Testbed
from backend.bench.messages import harmless
from backend.bench.uploads.redaction import public_text
from backend.common.version import VERSION

Outcome = Literal["ok", "warning", "unsupported", "skipped", "failed"]
MAX_DETAIL_CHARACTERS = 600


@dataclass(frozen=True)
class CheckResult:
    check: str
    outcome: Outcome
    detail: str


@dataclass
class CheckTable:
    testbed: Testbed
    facts: dict[Place, Facts] = field(default_factory=dict)
    rows: list[CheckResult] = field(default_factory=list)

    def __str__(self) -> str:
        cells = [
            ("Check", "Outcome", "Detail"),
            *((row.check, row.outcome, self._public(row.detail)) for row in self.rows),
        ]
        width = max(len(check) for check, _, _ in cells)
        counts = Counter(row.outcome for row in self.rows)
        return "\n".join(
            [
                f"tunnelbench {VERSION} acceptance",
                *(f"{name + ':':<10}{self._public(text)}" for name, text in self._router().items()),
                "",
                *(f"{check:<{width}}  {outcome:<11}  {detail}".rstrip() for check, outcome, detail in cells),
                "",
                ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()),
            ]
        )

    def _router(self) -> dict[str, str]:
        if not (facts := self.facts.get("router")):
            return {}
        model, firmware = facts.model, facts.firmware
        virtual = "virtual" if facts.virtual else None
        parts: dict[str, list[str | None]] = {
            "Model": [str(model), model.soc or model.cpu, model.architecture, virtual],
            "Firmware": [str(firmware), firmware.revision, firmware.target, f"kernel {firmware.kernel}"],
            "System": [facts.package_manager or "no package manager", f"firewall {facts.firewall}"],
        }
        return {name: ", ".join(filter(None, texts)) for name, texts in parts.items()}

    def _public(self, text: str) -> str:
        # A private feed's address may hold a token anywhere.
        text = re.sub(r"\b\w+://\S+", "[url]", text)
        for name in sorted(self._private_names(), key=len, reverse=True):
            text = re.sub(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", "[name]", text, flags=re.IGNORECASE)
        return " ".join(harmless(public_text(text), MAX_DETAIL_CHARACTERS).split())

    def _private_names(self) -> set[str]:
        """Those that no pattern could tell from a plain word."""
        places = self.testbed.places
        logins = [login for access in places.values() for login in (access, access.jump) if login]
        names = [
            *(name for login in logins for name in (login.address, login.user)),
            *(name for access in places.values() for name in (access.name, access.namespace)),
            *(facts.hostname for facts in self.facts.values()),
        ]
        # A stock router is named after its firmware.
        public = " ".join(
            ["root", *places, *(f"{each.model} {each.firmware}" for each in self.facts.values())]
        )
        return {name for name in names if name and name.lower() not in public.lower().split()}
