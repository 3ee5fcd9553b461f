"""An Attended Sysupgrade server, which builds an image with packages baked in."""

from collections.abc import Iterable
from pathlib import Path

from backend.bench.openwrt import builds
from backend.bench.openwrt.errors import NotYet, Refused, quoted
from backend.bench.openwrt.profiles import choose_image
from workers.upstream.http import Limits, Server
from workers.upstream.offers import Fetched, Offer, Pending

_BUILD = "api/v1/build"
CLIENT = "tunnelbench/1"


class Asu:
    def __init__(self, url: str, limits: Limits | None = None) -> None:
        self._server = Server(url, "TUNNELBENCH_ASU_URL", limits)

    def build(
        self, offer: Offer, packages: Iterable[str], request_hash: str | None, to: Path
    ) -> Pending | Fetched:
        """One step, which never waits for the builder. Give the hash of the step before, if there was one."""
        reply = self._server.ask(f"{_BUILD}/{request_hash}") if request_hash else None
        if reply is None or reply.status == 404:
            reply = self._server.ask(_BUILD, _request(offer, packages))
        if reply.status == 202:
            waiting = builds.read_waiting(reply.body)
            return Pending(waiting.request_hash, str(waiting))
        if reply.status != 200:
            raise builds.error_for(reply.status, reply.body)
        return self._fetch(builds.read_finished(reply.body), offer, to)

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
        size_bytes = self._server.download(
            f"store/{build.bin_dir}/{image.name}", to, image.sha256, image.size
        )
        return Fetched(
            path=to,
            source="asu",
            version=offer.version,
            revision=offer.revision,
            target=offer.target,
            profile=offer.profile,
            board_names=offer.board_names,
            file_name=image.name,
            sha256=image.sha256,
            size_bytes=size_bytes,
            kernel=build.kernel or offer.kernel,
            packages=build.manifest,
        )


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
