"""OpenWrt's channels, versions and revisions."""

import re
import sys
from dataclasses import dataclass

from backend.bench.openwrt.answers import Answer, Refused, quoted

MAIN_SNAPSHOT = "SNAPSHOT"
RELEASES = "releases"

_LAST = sys.maxsize
_RELEASE = re.compile(r"([0-9]{1,4})\.([0-9]{1,4})\.([0-9]{1,4})(?:-rc([0-9]{1,4}))?")
_BRANCH_SNAPSHOT = re.compile(r"([0-9]{1,4})\.([0-9]{1,4})-SNAPSHOT")
_REVISION = re.compile(r"r([0-9]{1,9})(?:\+([0-9]{1,9}))?(?:-([0-9a-f]{7,40}))?")


class Listing(Answer):
    what = ".versions.json"
    stable_version: str | None
    oldstable_version: str | None = None
    upcoming_version: str | None = None


@dataclass(frozen=True)
class CommitRange:
    old_commit: str
    new_commit: str

    @property
    def text(self) -> str:
        """As `git log` takes it."""
        return f"{self.old_commit}..{self.new_commit}"

    @property
    def url(self) -> str:
        return f"https://github.com/openwrt/openwrt/compare/{self.old_commit}...{self.new_commit}"

    @property
    def old_url(self) -> str:
        return f"https://github.com/openwrt/openwrt/commit/{self.old_commit}"

    @property
    def new_url(self) -> str:
        return f"https://github.com/openwrt/openwrt/commit/{self.new_commit}"


def versions_in(channel: str, listing: Listing) -> list[str]:
    """What the channel holds now, oldest first. Only branch snapshots come several at a time."""
    stable, old_stable, upcoming = (
        [version] if version and is_release(version) else []
        for version in (listing.stable_version, listing.oldstable_version, listing.upcoming_version)
    )
    # The last candidate can stay listed after its release.
    upcoming = [each for each in upcoming if all(order_key(each) > order_key(other) for other in stable)]
    branches = {f"{series_of(each)}-SNAPSHOT" for each in (*old_stable, *stable, *upcoming)}
    return {
        "stable": stable,
        "old-stable": old_stable,
        "candidate": upcoming,
        "branch-snapshot": sorted(branches, key=order_key),
        "main-snapshot": [MAIN_SNAPSHOT],
    }[channel]


def is_release(version: str) -> bool:
    """Candidates count: their images never change either."""
    return bool(_RELEASE.fullmatch(version))


def is_snapshot(version: str) -> bool:
    return version == MAIN_SNAPSHOT or bool(_BRANCH_SNAPSHOT.fullmatch(version))


def series_of(version: str) -> str | None:
    """24.10 for 24.10.2 and for 24.10-SNAPSHOT."""
    match = _RELEASE.fullmatch(version) or _BRANCH_SNAPSHOT.fullmatch(version)
    return f"{match[1]}.{match[2]}" if match else None


def line_of(version: str) -> str:
    """Builds are compared with earlier ones of the same line."""
    return RELEASES if is_release(version) else version


def directory_of(version: str) -> str:
    if not (is_release(version) or is_snapshot(version)):
        raise Refused(f"{quoted(version)!r} is not an OpenWrt version, such as 24.10.2 or 24.10-SNAPSHOT.")
    return "snapshots" if version == MAIN_SNAPSHOT else f"releases/{version}"


def order_key(version: str, revision: str = "") -> tuple[int, ...]:
    """Oldest first. A branch's snapshots follow its releases, and a version of unknown form precedes all."""
    if release := _RELEASE.fullmatch(version):
        place = (int(release[1]), int(release[2]), int(release[3]), int(release[4] or _LAST))
    elif branch := _BRANCH_SNAPSHOT.fullmatch(version):
        place = (int(branch[1]), int(branch[2]), _LAST, 0)
    else:
        place = (_LAST if version == MAIN_SNAPSHOT else -1, 0, 0, 0)
    counts = _REVISION.match(revision)
    return (*place, int(counts[1]), int(counts[2] or 0)) if counts else (*place, -1, 0)


def commit_range(old_revision: str, new_revision: str) -> CommitRange | None:
    """None unless the revisions name two commits."""
    old, new = _REVISION.fullmatch(old_revision), _REVISION.fullmatch(new_revision)
    # Git lengthens its abbreviations as a repository grows.
    if not (old and new and old[3] and new[3]) or old[3].startswith(new[3]) or new[3].startswith(old[3]):
        return None
    return CommitRange(old[3], new[3])
