"""What each TUNNELBENCH_ variable may hold. Needs no Django, so a command can check before it starts anything.

A complaint never quotes the value, which may hold a password.
"""

import os
import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from email.utils import parseaddr
from urllib.parse import SplitResult, urlsplit

from backend.bench.errors import UserError
from backend.common.installation.sites import check_site

PREFIX = "TUNNELBENCH_"
MOST_SLOTS = 200
# Ten years in seconds, and a century in days. Far more would overflow a date.
_MOST = 315_360_000
_MOST_DAYS = 36_500

Rule = Callable[[str], object]
"""Raises ValueError with the rest of a sentence that starts with the variable's name."""


def _anything(text: str) -> None:
    pass


def _whole(least: int = 0, most: int = _MOST) -> Rule:
    def rule(text: str) -> None:
        if not (re.fullmatch(r"[0-9]{1,12}", text) and least <= int(text) <= most):
            raise ValueError(f"must be a whole number from {least} to {most}")

    return rule


def _days_with_fraction(text: str) -> None:
    if not (re.fullmatch(r"[0-9]*\.?[0-9]+", text) and float(text) <= _MOST_DAYS):
        raise ValueError(f"must be a number from 0 to {_MOST_DAYS}, such as 3 or 0.5")


def _switch(text: str) -> None:
    if text.lower() not in ("true", "false", "yes", "no", "on", "off", "1", "0"):
        raise ValueError("must be true or false")


def _log_format(text: str) -> None:
    if text not in ("json", "text"):
        raise ValueError("must be json or text")


def _lab_name(text: str) -> None:
    if not (text.isprintable() and len(text) <= 300):
        raise ValueError("must be one line of at most 300 characters")


def _sender(text: str) -> None:
    if not (text.isprintable() and re.fullmatch(r"[^@\s]+@[^@\s]+", parseaddr(text)[1])):
        raise ValueError("must look like lab@example.org or Lab <lab@example.org>")


def _host_names(text: str) -> None:
    if not all(re.fullmatch(r"\*?|[\w.-]+|\[[0-9a-fA-F:.]+\]", name) for name in text.split(",")):
        raise ValueError("must be host names separated by commas, with no scheme, port or space")


def _url(
    example: str, *schemes: str, fits: Callable[[SplitResult], object] = lambda url: url.hostname
) -> Rule:
    def rule(text: str) -> None:
        try:
            url = urlsplit(text)
            is_sound = url.scheme in schemes and _has_sound_address(url) and fits(url)
        except ValueError:
            is_sound = False
        if not is_sound:
            hint = ". Percent-encode any / ? # [ ] in the password" if "PASSWORD" in example else ""
            raise ValueError(f"must look like {example}{hint}")

    return rule


def _has_sound_address(url: SplitResult) -> bool:
    """A password with a raw / ? or # spills into the rest, and a driver's error would then quote it as a host."""
    has_spilled = "@" in url.path + url.fragment or (
        "@" in url.query and ":" in url.netloc.rpartition("@")[2]
    )
    # PostgreSQL takes several hosts.
    ports = [urlsplit(f"//{host}").port for host in url.netloc.rpartition("@")[2].split(",")]
    return not has_spilled and 0 not in ports


_server_url = _url("https://server.example.org", "http", "https")
_days = _whole(most=_MOST_DAYS)
RULES: dict[str, Rule] = {
    "ALLOWED_HOSTS": _host_names,
    "ASU_URL": _server_url,
    "BASELINE_INTERVAL_S": _whole(),
    "BOOKING_AHEAD_DAYS": _days,
    "BOOKING_LONGEST_HOURS": _whole(most=24 * _MOST_DAYS),
    "BOOKING_WEEKLY_HOURS": _whole(most=24 * _MOST_DAYS),
    "CACHE": _anything,
    "DATABASE_URL": _url(
        "postgresql://USER:PASSWORD@HOST/NAME", "postgresql", "postgres", fits=lambda url: url.path.strip("/")
    ),
    "DEBIAN_MIRROR": _anything,
    "DOWNLOAD_URL": _server_url,
    "EMAIL_FROM": _sender,
    "EMAIL_URL": _url("smtp+tls://USER:PASSWORD@HOST:PORT", "smtp", "smtp+tls", "smtp+ssl"),
    "FLASH_SETTLE_S": _whole(),
    "FLASH_TIMEOUT_S": _whole(1),
    "GITHUB_CLIENT_ID": _anything,
    "GITHUB_CLIENT_SECRET": _anything,
    "GITHUB_URL": _server_url,
    "HOME": _anything,
    "IMAGE_BUDGET_MB": _whole(),
    "INSPECT_INTERVAL_S": _whole(),
    "KEEP_ERRANDS_DAYS": _days,
    "KEEP_JOB_LOGS_DAYS": _days,
    "KEEP_LEASES_DAYS": _days,
    "KEEP_LOGINS_DAYS": _days,
    "KEEP_MAIL_DAYS": _days,
    "LAB_NAME": _lab_name,
    "LAB_SITE": check_site,
    "LEASE_S": _whole(1, 86_400),
    "LOG_FILE_MB": _whole(),
    "LOG_FORMAT": _log_format,
    "PAGE_CACHE_MB": _whole(most=100_000),
    "POWER_OFF_S": _whole(),
    "QUARANTINE_WAIT_DAYS": _days_with_fraction,
    "QUOTA_QUEUED_JOBS": _whole(),
    "QUOTA_WEEKLY_HOURS": _whole(most=24 * _MOST_DAYS),
    "REBOOT_TIMEOUT_S": _whole(1),
    "RECOVERY_DAILY_LIMIT": _whole(),
    "RECOVERY_PATIENCE_S": _whole(),
    "RECOVERY_WAIT_S": _whole(),
    "REDIS_URL": _url(
        "redis://:PASSWORD@HOST:PORT/0 or redis+socket:///PATH",
        *("redis", "rediss", "redis+socket"),
        fits=lambda url: url.path if url.scheme == "redis+socket" else re.fullmatch(r"/?[0-9]*", url.path),
    ),
    "REVIEW_FIRST_SUBMISSION": _switch,
    "SHORTEST_TURN_S": _whole(),
    "SIGNUP_OPEN": _switch,
    "SITE_URL": _url(
        "https://bench.example.org, with no path",
        *("http", "https"),
        fits=lambda url: (
            url.hostname and not (url.path.strip("/") or url.query or url.fragment or url.username)
        ),
    ),
    "TOKEN": _anything,
    "TRUSTED_PROXIES": _whole(most=20),
    "UNDO_GRACE_S": _whole(1),
    "USIGN_KEYS": _anything,
    "WATCH_INTERVAL_S": _whole(),
    "WEB_PROCESSES": _whole(1, 64),
    "WORKER_SLOTS": _whole(1, MOST_SLOTS),
}
# Read by the Compose file or by the tests.
_OTHERS = {
    *("BASE_IMAGE", "CADDY_IMAGE", "POSTGRES_IMAGE", "REDIS_IMAGE", "PORT"),
    *("FAULT_COUNT", "FAULT_SEED", "ISOLATED_IN", "SAMPLES", "SCALE_HOME", "STUDIES"),
}


def chosen() -> dict[str, str]:
    """Those that are set, by their full names. An empty one is not. Raises UserError for the first bad value."""
    for complaint in complaints(os.environ).values():
        raise UserError(complaint)
    return {name: text for name, text in os.environ.items() if name.startswith(PREFIX) and text}


def complaints(environment: Mapping[str, str]) -> dict[str, str]:
    """A sentence for each variable with a bad value."""
    found = {}
    for name, rule in RULES.items():
        try:
            if text := environment.get(PREFIX + name):
                rule(text)
        except ValueError as error:
            found[PREFIX + name] = f"{PREFIX}{name} {error}."
    return found


def unknown(environment: Mapping[str, str]) -> dict[str, str | None]:
    """Each variable that nothing reads, with the one that was probably meant."""
    found = {}
    for name in sorted(environment):
        if name.upper().startswith(PREFIX) and name.removeprefix(PREFIX) not in RULES.keys() | _OTHERS:
            close = get_close_matches(name.upper().removeprefix(PREFIX), RULES, n=1, cutoff=0.7)
            found[name] = PREFIX + close[0] if close else None
    return found
