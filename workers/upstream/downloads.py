"""OpenWrt's download server: which builds there are, and their official images."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from backend.bench.openwrt import profiles, targets, usign, versions
from backend.bench.openwrt.checksums import find_checksum
from backend.bench.openwrt.errors import NotYet, Refused, quoted
from backend.bench.openwrt.profiles import NoProfile, Router, TargetBuild
from workers.upstream.http import Limits, Missing, Server, WrongHash
from workers.upstream.keys import read_keys
from workers.upstream.offers import Fetched, Offer

ATTEMPTS = 3


class DownloadServer:
    def __init__(
        self, url: str, keys: Path | str | Sequence[usign.PublicKey], limits: Limits | None = None
    ) -> None:
        """`keys` are the trusted ones, or their folder, which is read for each image."""
        self._server = Server(url, "TUNNELBENCH_DOWNLOAD_URL", limits)
        self._keys = keys

    def versions(self, channel: str) -> list[str]:
        """Oldest first."""
        if channel == "main-snapshot":
            return [versions.MAIN_SNAPSHOT]
        return versions.versions_in(channel, versions.read_listing(self._server.get(".versions.json")))

    def find(self, version: str, router: Router) -> Offer:
        """May raise NotYet, AmbiguousProfile or Refused."""
        refusal: NoProfile | None = None
        for target in self._targets(version, router):
            try:
                return _offer(self._build(version, target), router)
            except NoProfile as error:
                refusal = refusal or error
            except Missing:
                if target not in targets.names_of(router.target):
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
        names = targets.names_of(router.target)
        yield from names
        try:
            overview = self._server.get(f"{versions.directory_of(version)}/.overview.json")
        except Missing:
            return
        moved = targets.moved_to(targets.read_overview(overview), router)
        if moved and moved not in names:
            yield moved

    def _build(self, version: str, target: str) -> TargetBuild:
        path = f"{_folder(version, target)}/profiles.json"
        build = profiles.read_target_build(self._server.get(path))
        if (build.version_number, build.target) != (version, target):
            raise NotYet(f"{path} describes {quoted(build.version_number)} for {quoted(build.target)}.")
        return build

    def _fetch(self, offer: Offer, to: Path, allow_unsigned: bool) -> Fetched:
        folder = _folder(offer.version, offer.target)
        checksums = self._server.get_checksums(f"{folder}/sha256sums")
        signed_by = self._signer(folder, checksums, allow_unsigned)
        listed = find_checksum(checksums, offer.file_name)
        if listed != offer.sha256:
            fault = "and profiles.json give different hashes for" if listed else "does not list"
            raise WrongHash(f"{folder}/sha256sums {fault} {offer.file_name}.")
        size_bytes = self._server.download(f"{folder}/{offer.file_name}", to, offer.sha256, offer.size_bytes)
        return Fetched(
            path=to,
            source="official",
            version=offer.version,
            revision=offer.revision,
            target=offer.target,
            profile=offer.profile,
            board_names=offer.board_names,
            file_name=offer.file_name,
            sha256=offer.sha256,
            size_bytes=size_bytes,
            kernel=offer.kernel,
            signed_by=signed_by,
        )

    def _signer(self, folder: str, checksums: bytes, allow_unsigned: bool) -> str:
        try:
            signature = self._server.get(f"{folder}/sha256sums.sig")
        except Missing:
            if allow_unsigned:
                return ""
            raise Refused(
                f"{folder}/sha256sums has no usign signature. Allow unsigned images to use it all the same."
            ) from None
        trusted = self._keys
        keys, problems = read_keys(Path(trusted)) if isinstance(trusted, Path | str) else (trusted, [])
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
        kernel=build.kernel,
        router=router,
    )
