"""apt, on servers and clients."""

import re

from backend.bench.errors import UserError
from backend.bench.steps import Command
from workers.engine import shell
from workers.engine.install.manager import (
    DISK,
    NAME,
    Manager,
    NotInFeeds,
    Package,
    complaint,
    names_of,
    read_entries,
)

_ONLY_ADD = ("--no-upgrade", "--no-install-recommends")
_UPDATE = ("apt-get", "-q", "-o", "APT::Update::Error-Mode=any", "update")


class Apt(Manager):
    services_script = "install/debian"
    unpacking_pattern = r"^Preparing to unpack "

    async def plan(self, asked: list[str]) -> list[Package]:
        await self.require_room(DISK, 100 * 2**20, "the lists of packages")
        updated = await self.run_job(shell.line(_UPDATE))
        if updated.status:
            raise UserError(
                f"`apt-get update` failed on {self.name}, so nothing was installed. It needs its own access "
                "to its mirror, as the worker does not relay for apt. Give it that, or correct its sources. "
                f"It said: {complaint(updated)}"
            )
        versions = await self._rehearse(asked)
        if not versions:
            return []
        plan = await self._measure(versions)
        needed_bytes = sum(package.download_bytes + package.installed_bytes for package in plan)
        await self.require_room(DISK, needed_bytes, names_of(plan))
        return plan

    def install_command(self, asked: list[str]) -> Command:
        return (
            # Ubuntu's needrestart would restart services that have nothing to do with us.
            *("env", "DEBIAN_FRONTEND=noninteractive", "NEEDRESTART_SUSPEND=1"),
            *("apt-get", "-qy", "-o", "DPkg::Lock::Timeout=300", "-o", "Dpkg::Use-Pty=0"),
            # Despite its name, this only answers "keep mine" where a configuration file is already there.
            *("-o", "Dpkg::Options::=--force-confold"),
            *("install", "--no-remove", *_ONLY_ADD, *asked),
        )

    async def _rehearse(self, asked: list[str]) -> dict[str, str]:
        output = await self.run_job(shell.line(("apt-get", "--simulate", "install", *_ONLY_ADD, *asked)))
        if unknown := re.findall(rf"Unable to locate package ({NAME})", output.text):
            raise NotInFeeds(
                f"The sources of {self.name} do not have {', '.join(unknown)}, so nothing was installed. "
                "Add a source that has it, or install it by hand.",
                unknown,
            )
        if output.status:
            raise self.refused(output)
        upgraded = re.findall(r"^Inst (\S+) \[", output.text, re.M)
        removed = re.findall(r"^(?:Remv|Purg) (\S+)", output.text, re.M)
        if changes := [f"upgrading {name}" for name in upgraded] + [f"removing {name}" for name in removed]:
            raise self.would_change(changes)
        versions = dict(re.findall(rf"^Inst ({NAME}) \((\S+)", output.text, re.M))
        if unfinished := set(re.findall(r"^Conf (\S+)", output.text, re.M)) - set(versions):
            raise UserError(
                f"An earlier install on {self.name} left {', '.join(sorted(unfinished))[:200]} unfinished. "
                "Run `dpkg --configure -a` there, then install again."
            )
        return versions

    async def _measure(self, versions: dict[str, str]) -> list[Package]:
        show = ("apt-cache", "show", *(f"{name}={version}" for name, version in versions.items()))
        output = await self.run_job(shell.line(show), log_output=False)
        entries = {entry["Package"]: entry for entry in read_entries(output.stdout)}
        plan = []
        for name, version in versions.items():
            entry = entries.get(name.partition(":")[0], {})
            download_bytes = self.require_size(name, entry.get("Size"))
            installed_kib = self.require_size(name, entry.get("Installed-Size"))
            plan.append(Package(name, version, download_bytes, installed_kib * 1024))
        return plan
