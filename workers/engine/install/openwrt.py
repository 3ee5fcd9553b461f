"""What opkg and apk have in common: feeds, flash and kernel modules."""

import re

from backend.bench.errors import UserError
from workers.engine.install.manager import DownloadFailed, Manager, NotInFeeds, Package, complaint, names_of
from workers.engine.install.space import FLASH, TMP, require_room
from workers.engine.ssh.connection import Output

# An allowance, since their size is known only once they are there.
INDEXES_BYTES = 3 * 2**20
# A package's scripts, its list of files and its entry in the database.
BOOKKEEPING_BYTES = 16 * 2**10


class OpenWrtManager(Manager):
    services_script = "install/openwrt"
    download_failure_pattern: str

    def explain(self, output: Output) -> UserError:
        if re.search(self.download_failure_pattern, output.text, re.M):
            return self.download_failed(output)
        return self.refused(output)

    async def require_room_for_indexes(self) -> None:
        await require_room(self.jobs, TMP, INDEXES_BYTES, "the lists of packages")

    async def require_flash(self, plan: list[Package]) -> None:
        needed_bytes = sum(package.installed_bytes + BOOKKEEPING_BYTES for package in plan)
        await require_room(self.jobs, FLASH, needed_bytes, names_of(plan))

    def download_failed(self, output: Output) -> UserError:
        name, relay = self.jobs.name, self.jobs.relay
        if "Signature check failed" in output.text or "UNTRUSTED" in output.text:
            return UserError(
                f"A feed of {name} is not signed with a key that it trusts, so nothing was installed. Check that "
                f"its feeds belong to its firmware. It said: {complaint(output)}"
            )
        if relay and relay.faults:
            return UserError(
                f"The worker could not fetch {relay.faults[-1]}. Nothing was installed. Check the worker's "
                "internet access and the feed's address, or do without that feed."
            )
        cure = (
            "Install again."
            if relay
            else "If it has no internet access, tick its feeds, and the worker relays them. If it has, check its "
            "DNS, its clock and the feeds' addresses."
        )
        return DownloadFailed(
            f"{name} cannot download from its feeds, so nothing was installed. {cure} "
            f"It said: {complaint(output)}"
        )

    def unknown(self, names: list[str]) -> UserError:
        relay = self.jobs.relay
        if relay and set(self.jobs.device.facts.feeds) - set(relay.feeds):
            cure = "Tick all of its feeds."
        else:
            cure = "Check that all of its feeds are set and answer."
        if any(name.startswith("kmod-") for name in names):
            cure += " Kernel modules may have a feed of their own, with kmods in its address."
        return NotInFeeds(
            f"The feeds of {self.jobs.name} do not have {', '.join(names)}, so nothing was installed. {cure}",
            names,
        )

    def wrong_kernel(self) -> UserError:
        return UserError(
            f"The kernel modules in the feeds were built for another kernel than the one {self.jobs.name} runs, "
            "so nothing was installed: such a module could crash it. This happens with a private build, or a "
            "snapshot that has been superseded. Flash an official release, or an image with the modules built in."
        )
