"""Variables that are wrong, or that do not fit together."""

import os
from ipaddress import ip_address
from urllib.parse import urlsplit

from django.conf import settings
from django.core import checks

from backend.common.installation import paths, variables
from workers.ops.doctor.findings import Findings, check, failed, ok, warning

# Django's warnings that the site does not insist on HTTPS. `check_web` says that once, and only if it matters.
ABOUT_HTTPS = ("security.W004", "security.W008", "security.W012", "security.W016")


@check("variables", otherwise="Every TUNNELBENCH_ variable is known and has a good value.")
def check_variables() -> Findings:
    for complaint in variables.complaints().values():
        yield failed(complaint, "Correct it, or unset it.")
    for name, meant in variables.unknown(os.environ).items():
        cure = "Unset it. docs/reference/settings.md lists the variables."
        text = f"Nothing reads {name}."
        yield failed(text, f"Did you mean {meant}?") if meant else warning(text, cure)


@check("web", otherwise="The site's settings fit together.")
def check_web() -> Findings:
    if settings.SECURE_SSL_REDIRECT and not settings.TRUSTED_PROXIES:
        yield failed(
            "The site's URL is https, so a proxy stands before it, but none is trusted. All visitors share one "
            "set of limits, and one of them can lock out the rest.",
            "Set TUNNELBENCH_TRUSTED_PROXIES to the number of proxies, usually 1.",
        )
    if _is_public() and not settings.SECURE_SSL_REDIRECT:
        yield warning(
            f"{settings.SITE_URL} is plain HTTP, so passwords and tokens travel in the clear.",
            "Put a proxy that ends TLS before the site, and start TUNNELBENCH_SITE_URL with https://.",
        )
    if "*" in settings.ALLOWED_HOSTS:
        text = "The site answers to any host name, so a forged one can reach links in mail."
        yield warning(text, "Name the hosts in TUNNELBENCH_ALLOWED_HOSTS.")
    elif not _is_public() and not all(map(_is_local, settings.ALLOWED_HOSTS)):
        text = f"The site answers to a public name, but the links in its mail start with {settings.SITE_URL}."
        yield warning(text, "Set TUNNELBENCH_SITE_URL to the address that visitors use.")
    if bool(settings.GITHUB_CLIENT_ID) != bool(settings.GITHUB_CLIENT_SECRET):
        cure = "Set both TUNNELBENCH_GITHUB_CLIENT_ID and TUNNELBENCH_GITHUB_CLIENT_SECRET, or neither."
        yield failed("GitHub login is half set up, and so is off.", cure)
    for message in checks.run_checks(include_deployment_checks=True):
        is_expected = message.id in ABOUT_HTTPS and not settings.SECURE_SSL_REDIRECT
        if message.level >= checks.WARNING and not (message.is_silenced() or is_expected):
            text = f"Django's check {message.id} says: {message.msg}"
            cure = message.hint or "Django's reference of system checks explains it under that name."
            yield (failed if message.is_serious() else warning)(text, cure)


@check("mail", otherwise="Mail goes to a mail server, which was not contacted.")
def check_mail() -> Findings:
    if not settings.EMAIL_URL:
        text = "There is no mail server, so no visitor can confirm an address or reset a password."
        cure = "Set TUNNELBENCH_EMAIL_URL and TUNNELBENCH_EMAIL_FROM."
        yield warning(text, cure) if _is_public() else ok(f"Mail goes to files in {paths.mail_folder()}.")
        return
    server = urlsplit(settings.EMAIL_URL)
    if not os.environ.get("TUNNELBENCH_EMAIL_FROM"):
        text = f"Mail comes from {settings.DEFAULT_FROM_EMAIL}, which most servers refuse."
        yield warning(text, "Set TUNNELBENCH_EMAIL_FROM.")
    if server.scheme == "smtp" and server.password and not _is_local(server.hostname or ""):
        text = "The mail server's password is sent in the clear."
        yield warning(text, "Start TUNNELBENCH_EMAIL_URL with smtp+tls:// or smtp+ssl://.")
    if server.port in ((25, 587) if server.scheme == "smtp+ssl" else (465,)):
        text = f"{server.scheme}:// is not what servers speak on port {server.port}."
        yield warning(text, "Use smtp+ssl:// with port 465, and smtp+tls:// with port 587.")


def _is_public() -> bool:
    return not _is_local(urlsplit(settings.SITE_URL).hostname or "")


def _is_local(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
