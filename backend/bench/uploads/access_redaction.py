"""Takes the ways into the lab out of what the engine and the devices said."""

import re
from collections.abc import Iterable, Mapping

from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Place
from backend.bench.uploads.redaction import redact

_RULES = [
    (re.compile(r"\b(?:ssh|ecdsa)-[\w-]{1,40}+\s++AAAA[A-Za-z0-9+/=]++(?: [\w.-]++@[\w.-]++)?"), "[key]"),
    (re.compile(r"\bSHA256:[A-Za-z0-9+/]{43}"), "[key]"),
    (re.compile(r"\b[a-z]{3,5}://[^\s\"'`]*[^\s\"'`.,:)]"), "[url]"),
    # A log outlives an edit, so these find a login that no device has any more.
    (re.compile(r"\b(at|to|host) \S{1,253}+ port [0-9]{1,5}\b"), r"\1 [address]"),
    (re.compile(r"\b(for the user|the password of|netns exec) [\w.-]{0,63}\w"), r"\1 [name]"),
    (re.compile(r"(\[address\]'?)(?::|, )[0-9]{1,5}\b"), r"\1"),
]


def without_access(text: str, names: Iterable[str], facts: Mapping[Place, Facts] | None = None) -> str:
    """`names` are hosts, users and namespaces. A plain word, such as `client`, is left where it may be prose."""
    text = redact(text, facts or {})
    for pattern, mark in _RULES:
        text = pattern.sub(mark, text)
    lowered = text.lower()
    found = [name for name in names if name and not name.isalpha() and name.lower() in lowered]
    for name in sorted(found, key=len, reverse=True):
        text = re.sub(rf"(?i)(?<![\w-]){re.escape(name)}(?![\w-])", "[name]", text)
    return text
