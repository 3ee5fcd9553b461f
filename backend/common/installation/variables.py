"""Each TUNNELBENCH_ variable, with its rule, its default and its line in the manual.

Needs no Django, so a command can check before it starts anything. A complaint never quotes the value, which may
hold a password.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from email.utils import parseaddr
from typing import Annotated
from urllib.parse import SplitResult, urlsplit

from pydantic import AfterValidator, BeforeValidator, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from backend.bench.errors import UserError

PREFIX = "TUNNELBENCH_"
MAIN_SITE = "main"
MOST_SLOTS = 200
# Ten years in seconds, and a century in days. Far more would overflow a date.
_MOST = 315_360_000
_MOST_DAYS = 36_500
# Read by the Compose file or by the tests.
_OTHERS = {
    *("BASE_IMAGE", "CADDY_IMAGE", "POSTGRES_IMAGE", "REDIS_IMAGE", "PORT"),
    *("FAULT_COUNT", "FAULT_SEED", "ISOLATED_IN", "SAMPLES", "SCALE_HOME", "STUDIES"),
}


def check_site(name: str) -> str:
    """Lower case only, so that a device and its worker cannot differ by a capital."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,49}", name):
        raise ValueError("must be up to 50 lower-case letters, digits and hyphens, such as north-lab")
    return name


def _must(wording: str, fits: Callable[[str], object]) -> BeforeValidator:
    def check(text: str) -> str:
        with suppress(ValueError):
            if fits(text):
                return text
        raise ValueError(f"must {wording}")

    return BeforeValidator(check)


def _whole(least: int = 0, most: int = _MOST) -> BeforeValidator:
    return _must(
        f"be a whole number from {least} to {most}",
        lambda text: text.isascii() and least <= int(text) <= most,
    )


def _url(
    example: str, schemes: str, fits: Callable[[SplitResult], object] = lambda url: url.hostname
) -> BeforeValidator:
    def is_sound(text: str) -> object:
        url = urlsplit(text)
        return url.scheme in schemes.split() and _has_sound_address(url) and fits(url)

    hint = ". Percent-encode any / ? # [ ] in the password" if "PASSWORD" in example else ""
    return _must(f"look like {example}{hint}", is_sound)


def _has_sound_address(url: SplitResult) -> bool:
    """A password with a raw / ? or # spills into the rest, and a driver's error would then quote it as a host."""
    has_spilled = "@" in url.path + url.fragment or (
        "@" in url.query and ":" in url.netloc.rpartition("@")[2]
    )
    # PostgreSQL takes several hosts.
    ports = [urlsplit(f"//{host}").port for host in url.netloc.rpartition("@")[2].split(",")]
    return not has_spilled and 0 not in ports


_NO_LAST_SLASH = AfterValidator(lambda url: url.rstrip("/"))
_DATABASE = _url(
    "postgresql://USER:PASSWORD@HOST/NAME", "postgresql postgres", lambda url: url.path.strip("/")
)
_REDIS = _url(
    "redis://:PASSWORD@HOST:PORT/0 or redis+socket:///PATH",
    "redis rediss redis+socket",
    lambda url: url.path if url.scheme == "redis+socket" else re.fullmatch(r"/?[0-9]*", url.path),
)
_SITE = _url(
    "https://bench.example.org, with no path",
    "http https",
    lambda url: url.hostname and not (url.path.strip("/") or url.query or url.fragment or url.username),
)
_HOSTS = _must(
    "be host names separated by commas, with no scheme, port or space",
    lambda text: all(re.fullmatch(r"\*?|[\w.-]+|\[[0-9a-fA-F:.]+\]", name) for name in text.split(",")),
)
_SENDER = _must(
    "look like lab@example.org or Lab <lab@example.org>",
    lambda text: text.isprintable() and re.fullmatch(r"[^@\s]+@[^@\s]+", parseaddr(text)[1]),
)
_LINE = _must("be one line of at most 300 characters", lambda text: text.isprintable() and len(text) <= 300)
_PART_DAYS = _must(
    f"be a number from 0 to {_MOST_DAYS}, such as 3 or 0.5", lambda text: 0 <= float(text) <= _MOST_DAYS
)

Whole = Annotated[int, _whole()]
Positive = Annotated[int, _whole(1)]
Days = Annotated[int, _whole(most=_MOST_DAYS)]
Hours = Annotated[int, _whole(most=24 * _MOST_DAYS)]
Switch = Annotated[bool, _must("be true or false", re.compile("(?ai)true|false|yes|no|on|off|1|0").fullmatch)]
ServerUrl = Annotated[str, _url("https://server.example.org", "http https"), _NO_LAST_SLASH]


class Variables(BaseSettings):
    """Each is also a Django setting of the same name. An empty variable counts as unset."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        case_sensitive=True,
        env_ignore_empty=True,
        validate_default=False,
        use_attribute_docstrings=True,
    )

    HOME: str = ""
    """The installation's data. Unset, `~/.local/share/tunnelbench`, or for root `/var/lib/tunnelbench`."""
    CACHE: str = ""
    """The virtual lab's image. Unset, `~/.cache/tunnelbench`, or for root `/var/cache/tunnelbench`."""
    DATABASE_URL: Annotated[str, _DATABASE] = ""
    """Your own PostgreSQL, as `postgresql://USER:PASSWORD@HOST/NAME`. Unset, `up` starts a private one."""
    REDIS_URL: Annotated[str, _REDIS] = ""
    """Your own Redis, as `redis://HOST:PORT/0` or `redis+socket:///PATH`. Unset, `up` starts a private one."""
    DEBIAN_MIRROR: str = ""
    """The Debian mirror from which the virtual lab's image is built."""
    TOKEN: str = ""
    """The API token that `tunnelbench submit` sends."""

    SITE_URL: Annotated[str, _SITE, _NO_LAST_SLASH] = "http://127.0.0.1:8000"
    """Where visitors reach the site, with no path. With `https://`, the site insists on HTTPS."""
    ALLOWED_HOSTS: Annotated[str, _HOSTS] = "127.0.0.1,localhost"
    """The site's host names, separated by commas. The host of the site's URL is always allowed."""
    TRUSTED_PROXIES: Annotated[int, _whole(most=20)] = 0
    """How many reverse proxies stand before the site. Each must append to `X-Forwarded-For`."""
    WEB_PROCESSES: Annotated[int, _whole(1, 64)] = 2
    """How many processes serve pages. Give one for each core."""
    PAGE_CACHE_MB: Annotated[int, _whole(most=100_000)] = 64
    """Memory for cached pages, in each web process. 0 turns the cache off."""
    LOG_FORMAT: Annotated[str, _must("be json or text", lambda text: text in ("json", "text"))] = ""
    """`json` or `text`. Unset, logs are text on a terminal and JSON elsewhere."""
    LOG_FILE_MB: Whole = 10
    """The size at which `up` rotates a log file. 0 never rotates."""

    SIGNUP_OPEN: Switch = True
    """With `false`, only an operator makes accounts."""
    REVIEW_FIRST_SUBMISSION: Switch = True
    """Whether a person's first submission waits for a moderator."""
    EMAIL_URL: Annotated[str, _url("smtp+tls://USER:PASSWORD@HOST:PORT", "smtp smtp+tls smtp+ssl")] = ""
    """The mail server, as `smtp+tls://USER:PASSWORD@HOST:PORT`. Unset, mail goes to files in `mail/`."""
    EMAIL_FROM: Annotated[str, _SENDER] = "tunnelbench@localhost"
    """The sender of mail, as `ADDRESS` or `NAME <ADDRESS>`."""
    GITHUB_CLIENT_ID: str = ""
    """The id of a GitHub OAuth app. With its secret, it turns on GitHub login."""
    GITHUB_CLIENT_SECRET: str = ""
    """The secret of that app."""
    GITHUB_URL: ServerUrl = ""
    """The address of a GitHub Enterprise Server. Unset, github.com."""

    LAB_NAME: Annotated[str, _LINE] = "tunnelbench lab"
    """The credit on this lab's own results."""
    LAB_SITE: Annotated[str, AfterValidator(check_site)] = MAIN_SITE
    """The site whose devices the `jobs` worker serves."""
    WORKER_SLOTS: Annotated[int, _whole(1, MOST_SLOTS)] = 4
    """How many jobs and errands the `jobs` worker runs at once."""
    SHORTEST_TURN_S: Whole = 900
    """How long a job runs before it gives way to other work."""
    LEASE_S: Annotated[int, _whole(1, 86_400)] = 30
    """How long a worker's lease on its devices lasts without renewal."""
    UNDO_GRACE_S: Positive = 90
    """How long past the current step a device waits before it undoes everything itself."""
    QUOTA_WEEKLY_HOURS: Hours = 60
    """Each member's testbed time in 7 days."""
    QUOTA_QUEUED_JOBS: Whole = 200
    """How many jobs each member may have waiting."""
    BOOKING_LONGEST_HOURS: Hours = 8
    """The greatest length of a booking, with its extensions."""
    BOOKING_AHEAD_DAYS: Days = 28
    """How far ahead a booking may start."""
    BOOKING_WEEKLY_HOURS: Hours = 20
    """Each member's booked time in a week, from Monday 00:00."""

    # Empty until an operator names them, so that no installation contacts a server by default.
    DOWNLOAD_URL: ServerUrl = ""
    """OpenWrt's download server or a mirror, for subscriptions to new builds."""
    ASU_URL: ServerUrl = ""
    """An Attended Sysupgrade server, for images with packages baked in."""
    USIGN_KEYS: str = "usign-keys"
    """The folder of trusted signing keys. A relative path starts in the home folder."""
    WATCH_INTERVAL_S: Whole = 3600
    """How often each subscription is checked for new builds."""
    IMAGE_BUDGET_MB: Whole = 5000
    """The disk space for kept firmware images."""
    FLASH_TIMEOUT_S: Positive = 900
    """How long a router may take to come back from a flash before it is quarantined."""
    FLASH_SETTLE_S: Whole = 600
    """How long a new image is left to write its overlay before recovery may restart the router."""

    INSPECT_INTERVAL_S: Whole = 900
    """How often an idle device is inspected. 0 turns that off."""
    BASELINE_INTERVAL_S: Whole = 86_400
    """How often a testbed's baseline is measured. 0 turns that off."""
    QUARANTINE_WAIT_DAYS: Annotated[float, _PART_DAYS] = 3
    """How long a job waits for a quarantined device before it fails."""
    RECOVERY_WAIT_S: Whole = 180
    """How long cleaning a device must fail before each step of its recovery."""
    RECOVERY_PATIENCE_S: Whole = 7200
    """How long a step of a recovery may be postponed."""
    RECOVERY_DAILY_LIMIT: Whole = 3
    """How often one device may be recovered in 24 hours."""
    REBOOT_TIMEOUT_S: Positive = 300
    """How long a restarted device may take to answer."""
    POWER_OFF_S: Whole = 10
    """How long the power stays off in a power cycle."""

    KEEP_JOB_LOGS_DAYS: Days = 180
    """How long an ended job's log is kept. 0 is for ever."""
    KEEP_ERRANDS_DAYS: Days = 90
    """How long ended errands are kept, with their logs and leases. 0 is for ever."""
    KEEP_LEASES_DAYS: Days = 90
    """How long the leases of ended jobs are kept. 0 is for ever."""
    KEEP_LOGINS_DAYS: Days = 365
    """How long logins and lock-outs stay in the audit log. 0 is for ever."""
    KEEP_MAIL_DAYS: Days = 30
    """How long the files in `mail/` and the outbox's records of mail are kept. 0 is for ever."""


def chosen() -> Variables:
    """As the environment is now. Raises UserError for the first bad value."""
    try:
        return Variables()
    except ValidationError:
        raise UserError(next(iter(complaints().values()))) from None


def complaints() -> dict[str, str]:
    """A sentence for each variable with a bad value."""
    try:
        Variables()
    except ValidationError as error:
        faults = {
            f"{PREFIX}{each['loc'][0]}": each["msg"].removeprefix("Value error, ") for each in error.errors()
        }
        return {name: f"{name} {fault}." for name, fault in faults.items()}
    return {}


def unknown(environment: Mapping[str, str]) -> dict[str, str | None]:
    """Each variable that nothing reads, with the one that was probably meant."""
    found, known = {}, Variables.model_fields
    for name in sorted(environment):
        if name.upper().startswith(PREFIX) and name.removeprefix(PREFIX) not in known.keys() | _OTHERS:
            close = get_close_matches(name.upper().removeprefix(PREFIX), known, n=1, cutoff=0.7)
            found[name] = PREFIX + close[0] if close else None
    return found


def redis_py_url(url: str) -> str:
    """The variable is in Celery's spelling, and redis-py spells a socket's address differently."""
    return url.replace("redis+socket://", "unix://")


def jobs_queue(site: str) -> str:
    return f"jobs.{site}"
