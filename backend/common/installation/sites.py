"""The names of sites and of their queues. The launcher needs them before Django has loaded."""

import re

MAIN_SITE = "main"


def check_site(name: str) -> str:
    """Lower case only, so that a device and its worker cannot differ by a capital."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,49}", name):
        raise ValueError("must be up to 50 lower-case letters, digits and hyphens, such as north-lab")
    return name


def jobs_queue(site: str) -> str:
    return f"jobs.{site}"
