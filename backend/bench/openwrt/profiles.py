"""From a router to its target, its profile and its image, through `profiles.json` and `.overview.json`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import Field, field_validator

from backend.bench.openwrt.answers import (
    SEGMENT_PATTERN,
    TARGET_PATTERN,
    AmbiguousProfile,
    Answer,
    Candidate,
    Refused,
    Segment,
    Sha256,
    quoted,
)
from backend.bench.openwrt.overview import Title
from backend.bench.schema import Label

# These boot through BIOS or EFI, so one image serves every board.
_GENERIC_TARGETS = ("x86", "armsr", "loongarch64")
_NEVER_AN_UPGRADE = re.compile("factory|initramfs", re.IGNORECASE)
# What sysupgrade takes on boards that have no image named after it.
_OTHER_UPGRADE_TYPES = ("sdcard", "combined", "trx", "chk")
# Elsewhere an image of this type is for a first install.
_UPGRADE_TYPES_OF_TARGETS = {"imx/cortexa53": ("img",)}
_FILESYSTEM_IN_NAME = re.compile(r"-(squashfs|ext4|ubifs|erofs|jffs2)-")
# The start of an old name, and of the new one.
_RENAMES = (
    ("ar71xx/", "ath79/"),
    ("brcm2708/", "bcm27xx/"),
    ("brcm47xx/", "bcm47xx/"),
    ("brcm63xx/", "bcm63xx/"),
    ("ipq807x/generic", "qualcommax/ipq807x"),
)


@dataclass(frozen=True)
class Router:
    """What a router says of itself, and the profile that an operator chose for it, if any."""

    target: str
    board_name: str | None = None
    rootfs_type: str | None = None
    efi: bool | None = None
    profile: str | None = None
    gpt: bool | None = None

    @property
    def profile_id(self) -> str:
        """What OpenWrt's convention would call its profile."""
        return (self.board_name or "").replace(",", "_")


class ImageEntry(Answer):
    name: Label
    type: Label
    sha256: Sha256
    filesystem: Label | None = None
    size: int | None = Field(default=None, ge=0)


class Profile(Answer):
    titles: list[Title] = []
    supported_devices: list[Label] = []
    images: list[ImageEntry] = []

    @property
    def title(self) -> str:
        return quoted(" / ".join(map(str, self.titles)))


class Build(Answer):
    """What `profiles.json` and a finished Attended Sysupgrade build both begin with."""

    target: Label
    version_number: Label
    version_code: Segment

    @field_validator("target")
    @classmethod
    def _with_subtarget(cls, target: str) -> str:
        return full_target(target)


class TargetBuild(Build):
    what = "profiles.json"
    profiles: dict[Label, Profile]


class NoProfile(Refused):
    """The board may have moved to another target."""


def full_target(target: str) -> str:
    """A target with no subtarget is kept under `generic`."""
    name, _, subtarget = target.partition("/")
    return f"{name}/{subtarget or 'generic'}"


def is_generic(target: str) -> bool:
    return target.partition("/")[0] in _GENERIC_TARGETS


def choose_profile(build: TargetBuild, router: Router) -> str:
    """The profile's id."""
    if router.profile and router.profile in build.profiles:
        return router.profile
    if router.profile:
        raise NoProfile(
            f"OpenWrt {quoted(build.version_number)} has no profile {quoted(router.profile)} for "
            f"{quoted(build.target)}. Choose another profile, or none."
        )
    if router.profile_id and router.profile_id in build.profiles:
        return router.profile_id
    ids = [id for id, each in build.profiles.items() if router.board_name in each.supported_devices]
    if not ids and is_generic(build.target) and "generic" in build.profiles:
        # x86/geode has a second profile that names no board.
        ids = [id for id, each in build.profiles.items() if id == "generic" or not each.supported_devices]
    if len(ids) > 1:
        raise AmbiguousProfile(Candidate(id, build.profiles[id].title or id) for id in sorted(ids))
    if not ids:
        raise NoProfile(
            f"OpenWrt {quoted(build.version_number)} has no profile in {quoted(build.target)} for the board "
            f"{quoted(router.board_name or '') or 'with no name'}. If it has another name there, choose its profile."
        )
    return ids[0]


def board_names(id: str, profile: Profile, router: Router) -> tuple[str, ...]:
    """The boards that its images are for. Empty for generic ones."""
    names = profile.supported_devices
    if not names and router.board_name and not is_generic(router.target):
        # Otherwise it would pass for the image of every board of its target.
        return (router.board_name,)
    # Some profiles list only a short form of the name that their own id spells out.
    own = [router.board_name] if names and router.board_name and id == router.profile_id else []
    return tuple(dict.fromkeys([*names, *own]))


def choose_image(images: Sequence[ImageEntry], target: str, router: Router) -> ImageEntry:
    """The one image that sysupgrade should be given."""
    upgrades = _upgrades(images, target, router)
    if not upgrades:
        raise Refused("The profile has no image that sysupgrade is known to take. Upload one instead.")
    offered = sorted({each.filesystem or "" for each in upgrades})
    if router.rootfs_type is None and len(offered) > 1:
        raise Refused(
            f"The router does not say which filesystem it runs from, and there are images for "
            f"{quoted(' and '.join(offered))}. Upload the right one instead."
        )
    # A JFFS2 image is named with its block size, as in jffs2-64k.
    fitting = [
        each for each in upgrades if router.rootfs_type in (None, (each.filesystem or "").split("-")[0])
    ]
    if not fitting:
        raise Refused(
            f"The router runs from {quoted(router.rootfs_type or '')}, and there are images only for "
            f"{quoted(' and '.join(offered))}. Install one of those by hand first."
        )
    fitting = [each for each in fitting if each.type == "sysupgrade"] or fitting
    if len({each.sha256 for each in fitting}) > 1:
        names = quoted(", ".join(sorted(each.name for each in fitting)), 600)
        raise Refused(f"Several images could be meant: {names}. Upload the right one instead.")
    if not re.fullmatch(SEGMENT_PATTERN, fitting[0].name):
        raise Refused(f"The image's name is not a plain file name: {quoted(fitting[0].name)!r}.")
    return fitting[0]


def _upgrades(images: Sequence[ImageEntry], target: str, router: Router) -> list[ImageEntry]:
    if not any(each.filesystem for each in images):
        images = [_with_filesystem_from_name(each) for each in images]
    images = [
        each
        for each in images
        if each.filesystem and not _NEVER_AN_UPGRADE.search(f"{each.name} {each.type} {each.filesystem}")
    ]
    if is_generic(target):
        return [each for each in images if each.type in _disk_types(target, router)]
    named = [each for each in images if "sysupgrade" in f"{each.type} {each.name}"]
    others = _UPGRADE_TYPES_OF_TARGETS.get(target, _OTHER_UPGRADE_TYPES)
    return named or [each for each in images if each.type in others]


def _disk_types(target: str, router: Router) -> tuple[str, ...]:
    if not target.startswith("x86/"):
        # These have only an EFI image, which 23.05 still called `combined`.
        return "combined-efi", "combined"
    if router.efi is None:
        raise Refused("It is not known whether the router boots through EFI. Check the device again.")
    # The EFI image boots through a BIOS too, and only it has the layout of a disk with a GPT.
    return ("combined-efi",) if router.efi or router.gpt else ("combined",)


def _with_filesystem_from_name(image: ImageEntry) -> ImageEntry:
    """Files from 2020 have no `filesystem`."""
    match = _FILESYSTEM_IN_NAME.search(image.name)
    return image.model_copy(update={"filesystem": match[1]}) if match else image


class _Listed(Answer):
    id: str
    target: str


class Overview(Answer):
    what = ".overview.json"
    profiles: list[_Listed]


def target_names(target: str) -> list[str]:
    """Targets get renamed. Its own name comes first.

    A router on a new release may go back to an old one, so renames count both ways.
    """
    name = full_target(target)
    if not re.fullmatch(TARGET_PATTERN, name):
        raise Refused(f"The router's target is {quoted(target)!r}, and not one such as ath79/generic.")
    pairs = [*_RENAMES, *((new, old) for old, new in _RENAMES)]
    return [name, *(other + name.removeprefix(start) for start, other in pairs if name.startswith(start))]


def moved_to(overview: Overview, router: Router) -> str | None:
    """Boards move between targets. This is the one that has the router's profile."""
    id = router.profile or router.profile_id
    # `generic` says nothing about the processor, and such an image is accepted by any board.
    if is_generic(router.target) or id == "generic":
        return None
    targets = {full_target(each.target) for each in overview.profiles if each.id == id}
    target = targets.pop() if len(targets) == 1 else ""
    return target if re.fullmatch(TARGET_PATTERN, target) and not is_generic(target) else None
