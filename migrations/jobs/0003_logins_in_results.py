"""A lab's results are public, and their messages could quote host names, ports, users and keys."""

import re
from contextlib import suppress
from ipaddress import IPv6Address
from typing import Any

from django.db import migrations

PRIVATE = ("address", "user", "namespace", "jump_address", "jump_user", "jump_namespace")
QUOTES_A_DEVICE = "no-cipher-speed"


def hide_ipv6(match: re.Match[str]) -> str:
    """A colon or a port may follow it. Eight decimal numbers are a histogram of iperf 2."""
    for address in (match[0], match[0].rpartition(":")[0]):
        if address.strip(":") and not re.fullmatch(r"(?!2[0-9]{3}:)(?:[0-9]+:){7}[0-9]+", address):
            with suppress(ValueError):
                IPv6Address(address)
                return "[address]" + match[0].removeprefix(address)
    return match[0]


# A copy, so that no later change to the redaction changes this migration. Their order matters.
RULES: dict[str, Any] = {
    r"(?<![\d.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)": "[address]",
    r"(?i)\b[0-9a-f]{2}(?::[0-9a-f]{2}){5}\b": "[mac]",
    r"(?i)(?<!\w)[0-9a-f]{0,4}+:[0-9a-f:]{2,44}+(?:\.[0-9]{1,3}){0,3}+(?![\w[])": hide_ipv6,
    r'("system_info":\s*"\w+ |sudo: unable to resolve host )[^\s"]+': r"\1[host]",
    r'("cookie":\s*")(?![a-z2-7]{36}")[^"]+': r"\1[host]",
    r"\b(?:ssh|ecdsa)-[\w-]{1,40}+\s++AAAA[A-Za-z0-9+/=]++(?: [\w.-]++@[\w.-]++)?": "[key]",
    r"\bSHA256:[A-Za-z0-9+/]{43}": "[key]",
    r"\b[a-z]{3,5}://[^\s\"'`]*[^\s\"'`.,:)]": "[url]",
    r"\b(at|to|host) \S{1,253}+ port [0-9]{1,5}\b": r"\1 [address]",
    r"\b(for the user|the password of|netns exec) [\w.-]{0,63}\w": r"\1 [name]",
    r"(\[address\]'?)(?::|, )[0-9]{1,5}\b": r"\1",
}


def without_access(text: str, names: set[str]) -> str:
    """A name that is a plain word, such as `client`, may be prose."""
    for pattern, mark in RULES.items():
        text = re.sub(pattern, mark, text)
    for name in sorted((each for each in names if each and not each.isalpha()), key=len, reverse=True):
        text = re.sub(rf"(?i)(?<![\w-]){re.escape(name)}(?![\w-])", "[name]", text)
    return text


def remove_logins(apps: Any, schema_editor: Any) -> None:
    devices = list(apps.get_model("inventory", "Device").objects.values_list("name", *PRIVATE))
    names = {name for row in devices for name in row[1:]} - {row[0] for row in devices}
    ours = apps.get_model("jobs", "JobResult").objects.values("result")
    results, trials = (apps.get_model("results", name).objects for name in ("Result", "Trial"))

    for pk, message, caveats in (
        results.filter(pk__in=ours).values_list("pk", "message", "caveats").iterator()
    ):
        new_message = message and without_access(message, names)
        new_caveats = [
            each | {"text": without_access(each["text"], names)} if each["code"] == QUOTES_A_DEVICE else each
            for each in caveats
        ]
        if (new_message, new_caveats) != (message, caveats):
            results.filter(pk=pk).update(message=new_message, caveats=new_caveats)
    failed = trials.filter(result__in=ours, figures__status="failed")
    for pk, figures in failed.values_list("pk", "figures").iterator():
        if message := figures.get("message"):
            trials.filter(pk=pk).update(figures=figures | {"message": without_access(message, names)})


class Migration(migrations.Migration):
    dependencies = [("jobs", "0002_codes_and_passwords")]

    operations = [migrations.RunPython(remove_logins, migrations.RunPython.noop)]
