"""Where else a router's images may be: targets get renamed, and boards move between them."""

import re

from backend.bench.openwrt.answers import TARGET_PATTERN, Answer, read_answer
from backend.bench.openwrt.errors import Refused, quoted
from backend.bench.openwrt.profiles import Router, full_target, is_generic

# The start of an old name, and of the new one.
_RENAMES = (
    ("ar71xx/", "ath79/"),
    ("brcm2708/", "bcm27xx/"),
    ("brcm47xx/", "bcm47xx/"),
    ("brcm63xx/", "bcm63xx/"),
    ("ipq807x/generic", "qualcommax/ipq807x"),
)


class _Profile(Answer):
    id: str
    target: str


class Overview(Answer):
    """`.overview.json`"""

    profiles: list[_Profile]


def read_overview(data: bytes) -> Overview:
    return read_answer(Overview, data, ".overview.json")


def names_of(target: str) -> list[str]:
    """Its own name first. A router on a new release may go back to an old one, so renames count both ways."""
    name = full_target(target)
    if not re.fullmatch(TARGET_PATTERN, name):
        raise Refused(f"The router's target is {quoted(target)!r}, and not one such as ath79/generic.")
    pairs = [*_RENAMES, *((new, old) for old, new in _RENAMES)]
    return [name, *(other + name.removeprefix(start) for start, other in pairs if name.startswith(start))]


def moved_to(overview: Overview, router: Router) -> str | None:
    """The one target that has the router's profile."""
    id = router.profile or router.profile_id
    # `generic` says nothing about the processor, and such an image is accepted by any board.
    if is_generic(router.target) or id == "generic":
        return None
    targets = {full_target(each.target) for each in overview.profiles if each.id == id}
    target = targets.pop() if len(targets) == 1 else ""
    return target if re.fullmatch(TARGET_PATTERN, target) and not is_generic(target) else None
