"""An Attended Sysupgrade server, which builds an image with packages baked in."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from backend.bench.openwrt import builds
from backend.bench.openwrt.answers import NotYet, Refused, quoted
from backend.bench.openwrt.profiles import choose_image
from workers.upstream.downloads import Fetched, Offer
from workers.upstream.http import Server

_BUILD = "api/v1/build"
CLIENT = "tunnelbench/1"


class Asu:
    def __init__(self, url: str) -> None:
        self._server = Server(url, "TUNNELBENCH_ASU_URL")

    def build(
        self, offer: Offer, packages: Iterable[str], request_hash: str | None, to: Path
    ) -> builds.Pending | Fetched:
        """One step, which never waits for the builder. Give the hash of the step before, if there was one."""
        status, body = self._server.ask(f"{_BUILD}/{request_hash}") if request_hash else (404, b"")
        if status == 404:
            status, body = self._server.ask(_BUILD, _request(offer, packages))
        if status == 202:
            return builds.Pending.read(body)
        if status != 200:
            raise builds.error_for(status, body)
        return self._fetch(builds.Finished.read(body), offer, to)

    def _fetch(self, build: builds.Finished, offer: Offer, to: Path) -> Fetched:
        built = build.version_number, build.version_code, build.target
        wanted = offer.version, offer.revision, offer.target
        if built != wanted:
            raise NotYet(f"The build server made {quoted(' '.join(built))}, and not {' '.join(wanted)}.")
        # It takes a profile's id for a board's name, which another profile may list. Asking again changes nothing.
        if build.id != offer.profile:
            raise Refused(
                f"The build server makes the profile {quoted(build.id)} when it is asked for {offer.profile}. "
                "Subscribe this router to official images instead."
            )
        image = choose_image(build.images, build.target, offer.router)
        self._server.download(f"store/{build.bin_dir}/{image.name}", to, image.sha256, image.size)
        arrived = replace(offer, file_name=image.name, sha256=image.sha256, size_bytes=image.size)
        return Fetched(**vars(arrived), path=to, source="asu", packages=build.manifest)


def _request(offer: Offer, packages: Iterable[str]) -> dict[str, object]:
    """Never `diff_packages`: it drops the default packages, and with them the way back into the router."""
    return {
        "version": offer.version,
        # Part of the cache's key. Without it, yesterday's snapshot can come back.
        "version_code": offer.revision,
        "target": offer.target,
        "profile": offer.profile,
        "packages": sorted(set(packages)),
        "client": CLIENT,
    }
