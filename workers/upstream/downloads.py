"""OpenWrt's download server: which builds there are, and their official images."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from backend.bench.openwrt import profiles, usign, versions
from backend.bench.openwrt.answers import NotYet, Refused, quoted
from backend.bench.openwrt.profiles import NoProfile, Router, TargetBuild
from workers.upstream.http import Missing, Server, WrongHash

ATTEMPTS = 3
_MAX_KEY_BYTES = 10_000


@dataclass(frozen=True)
class Offer:
    version: str
    revision: str
    target: str
    """Not the router's own, if that was renamed."""
    profile: str
    board_names: tuple[str, ...]
    file_name: str
    sha256: str
    size_bytes: int | None
    router: Router


@dataclass(frozen=True)
class Fetched(Offer):
    """Its revision is newer than that of the offer asked for, if a snapshot was replaced meanwhile."""

    path: Path
    source: Literal["official", "asu"]
    signed_by: str = ""
    packages: dict[str, str] | None = None

    @property
    def image_fields(self) -> dict[str, Any]:
        """What the lab records of an image, and cannot tell from the file."""
        names = ("source", "version", "revision", "target", "profile", "file_name", "signed_by", "packages")
        return {name: getattr(self, name) for name in names} | {"board_names": list(self.board_names)}


class DownloadServer:
    def __init__(self, url: str, keys: Path) -> None:
        """`keys` is the folder of trusted keys, which is read for each image."""
        self._server = Server(url, "TUNNELBENCH_DOWNLOAD_URL")
        self._keys = keys

    def versions(self, channel: str) -> list[str]:
        """Oldest first."""
        if channel == "main-snapshot":
            return [versions.MAIN_SNAPSHOT]
        return versions.versions_in(channel, versions.Listing.read(self._server.get(".versions.json")))

    def find(self, version: str, router: Router) -> Offer:
        """May raise NotYet, AmbiguousProfile or Refused."""
        refusal: NoProfile | None = None
        for target in self._targets(version, router):
            try:
                return _offer(self._build(version, target), router)
            except NoProfile as error:
                refusal = refusal or error
            except Missing:
                if target not in profiles.target_names(router.target):
                    raise
        raise refusal or NotYet(f"OpenWrt {version} has not been built for {router.target} yet.")

    def fetch(self, offer: Offer, to: Path, allow_unsigned: bool = False) -> Fetched:
        """Write the verified image to the file `to`.

        If a snapshot is replaced meanwhile, this fetches its successor: record the result's revision.
        """
        if not versions.is_snapshot(offer.version):
            return self._fetch(offer, to, allow_unsigned)
        # A snapshot's files are replaced one by one, so any two of them may be of different builds.
        for _ in range(ATTEMPTS - 1):
            with suppress(WrongHash, Missing, usign.BadSignature):
                return self._fetch(offer, to, allow_unsigned)
            offer = self.find(offer.version, offer.router)
        try:
            return self._fetch(offer, to, allow_unsigned)
        except WrongHash as error:
            raise NotYet(f"{error} The snapshot is probably being replaced.") from None

    def _targets(self, version: str, router: Router) -> Iterator[str]:
        names = profiles.target_names(router.target)
        yield from names
        try:
            overview = self._server.get(f"{versions.directory_of(version)}/.overview.json")
        except Missing:
            return
        moved = profiles.moved_to(profiles.Overview.read(overview), router)
        if moved and moved not in names:
            yield moved

    def _build(self, version: str, target: str) -> TargetBuild:
        path = f"{_folder(version, target)}/profiles.json"
        build = TargetBuild.read(self._server.get(path))
        if (build.version_number, build.target) != (version, target):
            raise NotYet(f"{path} describes {quoted(build.version_number)} for {quoted(build.target)}.")
        return build

    def _fetch(self, offer: Offer, to: Path, allow_unsigned: bool) -> Fetched:
        folder = _folder(offer.version, offer.target)
        checksums = self._server.get_checksums(f"{folder}/sha256sums")
        signed_by = self._signer(folder, checksums, allow_unsigned)
        listed = usign.find_checksum(checksums, offer.file_name)
        if listed != offer.sha256:
            fault = "and profiles.json give different hashes for" if listed else "does not list"
            raise WrongHash(f"{folder}/sha256sums {fault} {offer.file_name}.")
        self._server.download(f"{folder}/{offer.file_name}", to, offer.sha256, offer.size_bytes)
        return Fetched(**vars(offer), path=to, source="official", signed_by=signed_by)

    def _signer(self, folder: str, checksums: bytes, allow_unsigned: bool) -> str:
        try:
            signature = self._server.get(f"{folder}/sha256sums.sig")
        except Missing:
            if allow_unsigned:
                return ""
            raise Refused(
                f"{folder}/sha256sums has no usign signature. Allow unsigned images to use it all the same."
            ) from None
        keys, problems = read_keys(self._keys)
        try:
            return usign.verify(checksums, signature, keys)
        except Refused as error:
            raise type(error)(" ".join([str(error), *problems[:3]])) from None


def _folder(version: str, target: str) -> str:
    return f"{versions.directory_of(version)}/targets/{target}"


def _offer(build: TargetBuild, router: Router) -> Offer:
    id = profiles.choose_profile(build, router)
    image = profiles.choose_image(build.profiles[id].images, build.target, router)
    return Offer(
        version=build.version_number,
        revision=build.version_code,
        target=build.target,
        profile=id,
        board_names=profiles.board_names(id, build.profiles[id], router),
        file_name=image.name,
        sha256=image.sha256,
        size_bytes=image.size,
        router=router,
    )


def read_keys(folder: Path) -> tuple[list[usign.PublicKey], list[str]]:
    """The keys, and what is wrong with each other file. A folder that does not exist is an empty one."""
    keys, problems = [], []
    try:
        paths = sorted(folder.iterdir()) if folder.exists() else []
    except OSError as error:
        return [], [f"The folder of trusted keys cannot be read: {error.strerror}."]
    for path in paths:
        what = f"{quoted(path.name)} in the folder of trusted keys"
        try:
            if path.is_file() and not path.name.startswith("."):
                with path.open("rb") as file:
                    keys.append(usign.read_key(file.read(_MAX_KEY_BYTES), what))
        except OSError as error:
            problems.append(f"{what} cannot be read: {error.strerror}.")
        except Refused as error:
            problems.append(str(error))
    return keys, problems
