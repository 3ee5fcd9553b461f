"""Reads the conditions that people state beside a figure: `with cake`, `PPPoE`, `HW offloading: on`."""

import re
from collections.abc import Iterable
from typing import Any

from backend.bench.errors import UserError
from backend.bench.results.conditions import CONDITIONS, Conditions
from backend.bench.uploads.redaction import public_text

Stated = dict[str | tuple[str], Any]
"""By subject. What is not understood stands in its author's words, under its heading in a tuple."""

MOST_OTHERS = 20
QUEUE, OFFLOADING, HARDWARE_OFFLOADING = OUR_HEADINGS = (
    "Queue discipline",
    "Flow offloading",
    "Hardware offloading",
)
SWITCHES = {
    name: each for name, each in CONDITIONS.items() if Conditions.model_fields[name].annotation == bool | None
}
"""Each is known by its label, unless `_SUBJECTS` spells it."""
_OFFLOAD = r"(?:(?:flow|nat)[ _-]?)?offload(?:ing)?"
_SUBJECTS = {
    "sqm": r"sqm|qos|(?:traffic )?shap(?:er|ing)",
    "queue": r"cake|fq[ _-]?codel",
    "pppoe": r"pppoe",
    "ethernet": r"dhcp|ipoe|(?<=wan: )(?:static|ethernet)",
    "dco": r"dco|data channel offload",
    "hardware": rf"h(?:w|ardware)[ _-]?(?:{_OFFLOAD}|nat)|hfo|{_OFFLOAD}[: (]++h(?:w|ardware)",
    "software": rf"s(?:w|oftware)[ _-]?{_OFFLOAD}|sfo|{_OFFLOAD}[: (]++s(?:w|oftware)",
    "offloading": _OFFLOAD,
    "nat": r"nat(?=: )",
    "payload": r"(?<![.,-])[1-9]\d{1,3}[ -]?(?:bytes?|b)(?!/)(?: packets?)?",
}
_SUBJECTS |= {
    name: "[ _-]?".join(map(re.escape, each.label.split()))
    for name, each in SWITCHES.items()
    if name not in _SUBJECTS
}
_WITH, _WITHOUT = "with|using|over|w/|mit|avec|con", "without|w/o|no|non|ohne|kein|sans|sin"
_ON = "on|yes|true|enabled|active|ja|an|ein|aktiv|oui|s[i\u00ed\u00ec]|sim|tak|\u0434\u0430|\u662f"
_OFF = "off|false|disabled|inactive|none|nein|aus|inaktiv|nee|n\u00e3o|nie|\u043d\u0435\u0442|\u5426"
_PHRASE = re.compile(
    rf"(?i)(?<![^\W_])(?:(?:{_WITH}|(?P<without>{_WITHOUT}))[ _-]?)?"
    rf"(?:{'|'.join(f'(?P<{name}>{each})' for name, each in _SUBJECTS.items())})"
    # In `SQM no DCO`, the `no` is DCO's.
    rf"(?:(?: enabled| on)?\??: (?:(?P<denied>{_WITHOUT}|{_OFF}|n|0|[\u2717\u2718\u274c])"
    rf"|{_WITH}|{_ON}|[y1x\u2713\u2714\u2705])"
    rf"|[ =(_-]++(?:(?P<off>{_OFF}|no(?! \w))|{_ON}))?(?![^\W_])"
)
_FILLER = re.compile(
    r"(?i)\b(?:wan|type|mode|connection|uplink|set-?up|config(?:uration)?|conditions?|settings?|scenario|title"
    r"|heading|openvpn|datapath|notes?|comments?|remarks?|notiz|bemerkung|kommentar|results?|tests?|runs?|all|measured)\b"
    r"|[-\s,;:.+#_()\[\]\ufe0f]"
)
_AND = re.compile(r"(?i)and|und|et|[&/]")
_LONGEST = 200


def mentions_condition(text: str) -> bool:
    return bool(_PHRASE.search(text))


def split_remark(text: str) -> tuple[str, str]:
    """The text without the part that states conditions, and that part."""
    if not (found := list(_PHRASE.finditer(text))):
        return text, ""
    start, end = found[0].start(), found[-1].end()
    remark = text[start:end]
    end += "(" in remark and text[end : end + 1] == ")"
    rest = re.sub(r"[(\[][\s,;+]*[)\]]", "", f"{text[:start].rstrip(' ,;:+-_')} {text[end:]}")
    return " ".join(re.sub(r"(?<=[(\[])[ ,;]+| (?=[)\]])", "", rest).split()).strip(" ,;:+-"), remark


def understood(text: str) -> Stated | None:
    """None unless each word is, since `I never got SQM to work` does not say that SQM was on."""
    stated: Stated = {}
    for phrase in _PHRASE.finditer(text):
        for name, value in _meaning(phrase).items():
            if stated.setdefault(name, value) != value:
                return None
    rest = _FILLER.sub("", _PHRASE.sub(" ", text))
    # The denial in `without SQM and offloading` may hold for one or for both.
    rest = rest if False in stated.values() else _AND.sub("", rest)
    return None if rest or not stated else stated


def read_remark(heading: str, text: str) -> Stated:
    known = understood(f"{heading}: {text}")
    if known:
        return known
    # `SQM: cake 500/50` says more than we can keep in a field.
    start = re.match(
        rf"(?i)(?:sqm|qos|wan)[\w ]*: (?:cake|fq_codel|pppoe|(?:{_ON})(?= ?[(,]))\b", f"{heading}: {text}"
    )
    known = (start and understood(start[0])) or {}
    return known | {(public_text(heading)[:_LONGEST],): public_text(text)[:_LONGEST]}


def merged(remarks: Iterable[Stated]) -> Stated:
    """A later one outranks an earlier one, but nothing is lost of what is not understood."""
    stated: Stated = {}
    for remark in remarks:
        for name, value in remark.items():
            is_added = isinstance(name, tuple) and name in stated
            stated[name] = f"{stated[name]}; {value}"[:_LONGEST] if is_added else value
        if remark.get("sqm") is False:
            stated.pop("queue", None)
    return stated


def condition_fields(stated: Stated) -> dict[str, Any]:
    """For `Conditions`. The tunnel's options and the payload are the caller's."""
    other = {name[0]: text for name, text in stated.items() if isinstance(name, tuple)}
    fields: dict[str, Any] = {name: stated[name] for name in SWITCHES if name in stated}
    if "pppoe" in stated:
        fields["wan"] = "pppoe" if stated["pppoe"] else "ethernet"
    if "queue" in stated:
        other[QUEUE] = stated["queue"]
    if kind := next((each for each in ("hardware", "software") if stated.get(each)), None):
        fields["flow_offloading"] = kind
    elif stated.get("offloading"):
        other[OFFLOADING], fields["tuned"] = "on", True
    elif "offloading" in stated or "software" in stated:
        fields["flow_offloading"] = "off"
    elif "hardware" in stated:
        other[HARDWARE_OFFLOADING] = "off"
    if len(other) > MOST_OTHERS:
        raise UserError(
            f"A result can have {MOST_OTHERS} conditions that are not known here. Leave some out."
        )
    return fields | {"other": other}


def _meaning(phrase: re.Match[str]) -> Stated:
    subject = next(name for name in _SUBJECTS if phrase[name])
    is_on = bool(phrase["without"]) == bool(phrase["denied"] or phrase["off"])
    if subject == "payload":
        return {subject: int(re.sub(r"\D", "", phrase[subject]))}
    if subject == "ethernet":
        return {"pppoe": False} if is_on else {}
    if subject == "queue" and phrase[subject].lower() == "cake":
        return {"sqm": True, subject: "cake"} if is_on else {"sqm": False}
    if subject == "queue":
        # OpenWrt runs it without SQM too.
        return {subject: "fq_codel" if is_on else "not fq_codel"}
    return {subject: is_on}
