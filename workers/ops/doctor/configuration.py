"""Variables that are wrong, or that do not fit together."""

import os
from ipaddress import ip_address
from urllib.parse import urlsplit

from django.conf import settings
from django.core import checks

from backend.common.installation import paths, variables
from workers.ops.doctor.findings import Finding, Findings, or_ok

# Django's warnings that the site does not insist on HTTPS. `_addresses` says that once, and only if it matters.
ABOUT_HTTPS = ("security.W004", "security.W008", "security.W012", "security.W016")


def check_variables() -> list[Finding]:
    return or_ok("variables", _variables(), "Every TUNNELBENCH_ variable is known and has a good value.")


def check_web() -> list[Finding]:
    return or_ok("web", [*_addresses(), *_djangos_checks()], "The site's settings fit together.")


def check_mail() -> list[Finding]:
    where = (
        "a mail server, which was not contacted" if settings.EMAIL_URL else f"files in {paths.mail_folder()}"
    )
    return or_ok("mail", _mail(), f"Mail goes to {where}.")


def _variables() -> Findings:
    for complaint in variables.complaints().values():
        yield Finding("variables", "failed", complaint, "Correct it, or unset it.")
    for name, meant in variables.unknown(os.environ).items():
        cure = (
            f"Did you mean {meant}?" if meant else "Unset it. docs/reference/settings.md lists the variables."
        )
        yield Finding("variables", "failed" if meant else "warning", f"Nothing reads {name}.", cure)


def _addresses() -> Findings:
    if settings.SECURE_SSL_REDIRECT and not settings.TRUSTED_PROXIES:
        yield Finding(
            "web",
            "failed",
            "The site's URL is https, so a proxy stands before it, but none is trusted. All visitors share one "
            "set of limits, and one of them can lock out the rest.",
            "Set TUNNELBENCH_TRUSTED_PROXIES to the number of proxies, usually 1.",
        )
    if _is_public() and not settings.SECURE_SSL_REDIRECT:
        yield Finding(
            "web",
            "warning",
            f"{settings.SITE_URL} is plain HTTP, so passwords and tokens travel in the clear.",
            "Put a proxy that ends TLS before the site, and start TUNNELBENCH_SITE_URL with https://.",
        )
    if "*" in settings.ALLOWED_HOSTS:
        text = "The site answers to any host name, so a forged one can reach links in mail."
        yield Finding("web", "warning", text, "Name the hosts in TUNNELBENCH_ALLOWED_HOSTS.")
    elif not _is_public() and not all(map(_is_local, settings.ALLOWED_HOSTS)):
        text = f"The site answers to a public name, but the links in its mail start with {settings.SITE_URL}."
        yield Finding("web", "warning", text, "Set TUNNELBENCH_SITE_URL to the address that visitors use.")
    github = [settings.GITHUB_CLIENT_ID, settings.GITHUB_CLIENT_SECRET]
    if any(github) and not all(github):
        cure = "Set both TUNNELBENCH_GITHUB_CLIENT_ID and TUNNELBENCH_GITHUB_CLIENT_SECRET, or neither."
        yield Finding("web", "failed", "GitHub login is half set up, and so is off.", cure)


def _djangos_checks() -> Findings:
    for message in checks.run_checks(include_deployment_checks=True):
        is_expected = message.id in ABOUT_HTTPS and not settings.SECURE_SSL_REDIRECT
        if message.level >= checks.WARNING and not (message.is_silenced() or is_expected):
            text = f"Django's check {message.id} says: {message.msg}"
            cure = message.hint or "Django's reference of system checks explains it under that name."
            yield Finding("web", "failed" if message.is_serious() else "warning", text, cure)


def _mail() -> Findings:
    server = urlsplit(settings.EMAIL_URL)
    if not settings.EMAIL_URL:
        if _is_public():
            text = "There is no mail server, so no visitor can confirm an address or reset a password."
            yield Finding("mail", "warning", text, "Set TUNNELBENCH_EMAIL_URL and TUNNELBENCH_EMAIL_FROM.")
        return
    if not os.environ.get("TUNNELBENCH_EMAIL_FROM"):
        text = f"Mail comes from {settings.DEFAULT_FROM_EMAIL}, which most servers refuse."
        yield Finding("mail", "warning", text, "Set TUNNELBENCH_EMAIL_FROM.")
    if server.scheme == "smtp" and server.password and not _is_local(server.hostname or ""):
        text = "The mail server's password is sent in the clear."
        yield Finding("mail", "warning", text, "Start TUNNELBENCH_EMAIL_URL with smtp+tls:// or smtp+ssl://.")
    if (server.scheme, server.port) in (
        ("smtp+tls", 465),
        ("smtp", 465),
        ("smtp+ssl", 587),
        ("smtp+ssl", 25),
    ):
        text = f"{server.scheme}:// is not what servers speak on port {server.port}."
        yield Finding(
            "mail", "warning", text, "Use smtp+ssl:// with port 465, and smtp+tls:// with port 587."
        )


def _is_public() -> bool:
    return not _is_local(urlsplit(settings.SITE_URL).hostname or "")


def _is_local(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
