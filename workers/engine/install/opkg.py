"""opkg, as OpenWrt has it up to 24.10."""

import re

from backend.bench.errors import UserError
from backend.bench.steps import Command
from workers.engine import shell
from workers.engine.install.manager import NAME, TMP, OpenWrtManager, Package, read_entries, read_size
from workers.engine.ssh.connection import Output

# Up to 23.05, Installed-Size is that of the gzipped files. These are cautious guesses at what they become.
GROWTH_ON_COMPRESSING_FLASH = 1.5
GROWTH_ELSEWHERE = 4
DEEPEST_DEPENDENCY = 20
MAX_LOOKED_UP = 500
# opkg makes folders in every `dest`, and what lies in the one in /tmp is gone after a reboot.
_OURS_OR_UNSAFE = re.compile(r"lists_dir\s|dest\s+\S+\s+/tmp$|option\s+(force_\w+|nodeps|cache|tmp_dir)\b")
_PROXY = re.compile(r"option\s+\w*proxy")
_FEED = re.compile(r"(src\S*\s+\S+)\s+(\S+)")


class Opkg(OpenWrtManager):
    # Any output: opkg buffers what it prints, so one that is killed may not have told how far it got.
    unpacking_pattern = ""
    download_failure_pattern = r"Failed to download|^Signature check failed"
    _growth: float = GROWTH_ELSEWHERE
    _installed: frozenset[str] = frozenset()

    async def plan(self, asked: list[str]) -> list[Package]:
        await self._configure()
        installed, provided = await self._read_status()
        self._installed = frozenset(installed)
        missing = self._missing(asked)
        if not missing:
            return []
        await self.require_room_for_indexes()
        updated = await self.run_job(shell.line(self._opkg("update")), shown="opkg update")
        # opkg's rehearsal downloads as it goes, so room is checked first, against our own reading of the index.
        expected = await self._with_dependencies(missing, installed | provided, updated)
        await self.require_flash(expected)
        # opkg copies each package out of its cache.
        download_bytes = 2 * sum(package.download_bytes for package in expected)
        await self.require_room(TMP, download_bytes, "the downloads")
        names = await self._rehearse(missing)
        plan = [package for package in expected if package.name in names]
        if unexpected := sorted(names - {package.name for package in plan}):
            entries = await self._look_up(unexpected)
            plan += [self._package(name, _candidates(name, entries)) for name in unexpected]
            await self.require_flash(plan)
        return plan

    def install_command(self, asked: list[str]) -> Command:
        """The rehearsal has filled the cache, so this needs neither the feeds nor the worker."""
        return self._opkg("install", *self._missing(asked))

    def _missing(self, asked: list[str]) -> list[str]:
        """opkg would upgrade a package that is asked for again."""
        return [name for name in asked if name not in self._installed]

    def _opkg(self, *arguments: str) -> Command:
        return (
            # Even with -f, opkg goes on to read every file of this folder, /etc/opkg by default.
            *("env", f"OPKG_CONF_DIR={self.folder}/none", "opkg", "-f", f"{self.folder}/opkg.conf"),
            *("--cache", f"{self.folder}/cache", "--tmp-dir", self.folder, *arguments),
        )

    async def _configure(self) -> None:
        device, relay = self.device, self.relay
        own = await device.require(
            'for file in /etc/opkg.conf /etc/opkg/*.conf; do cat "$file" 2>/dev/null; echo; done',
            shown="read opkg's configuration",
            log_output=False,
        )
        addresses = {feed: relay.address_of(feed) for feed in relay.feeds} if relay else None
        text = temporary_configuration(own, f"{self.folder}/lists", addresses)
        await device.require(
            f"mkdir -p install/cache install/lists && {shell.write('install/opkg.conf', text)}",
            shown="write a temporary opkg.conf",
        )
        mounts = await device.require("cat /proc/mounts", log_output=False)
        if re.search(r"^\S+ /overlay (jffs2|ubifs) ", mounts, re.M):
            self._growth = GROWTH_ON_COMPRESSING_FLASH

    async def _read_status(self) -> tuple[set[str], set[str]]:
        output = await self.run_job(shell.line(self._opkg("status")), shown="opkg status", log_output=False)
        if output.status:
            raise self.refused(output)
        entries = read_entries(output.stdout)
        if unfinished := [
            each["Package"] for each in entries if each.get("Status", "").endswith(" unpacked")
        ]:
            raise UserError(
                f"An earlier install on {self.name} left {', '.join(unfinished)[:200]} unfinished, and opkg "
                "would start its services now. Run `opkg configure` there, or remove it, then install again."
            )
        installed = [each for each in entries if each.get("Status", "").endswith(" installed")]
        provided = {name for each in installed for name in _names_in(each.get("Provides", ""))}
        return {each["Package"] for each in installed}, provided

    async def _with_dependencies(self, names: list[str], present: set[str], updated: Output) -> list[Package]:
        found: dict[str, Package] = {}
        seen = present | set(names)
        for _ in range(DEEPEST_DEPENDENCY):
            if not names:
                break
            entries = await self._look_up(names)
            candidates = {name: _candidates(name, entries) for name in names}
            if unknown := [name for name in names if not candidates[name]]:
                # A dead feed matters only now that something is missing. A wrong signature exits 0.
                has_failed = updated.status or re.search(self.download_failure_pattern, updated.text, re.M)
                raise self.explain(updated) if has_failed else self.unknown(unknown)
            names = []
            for name, choices in candidates.items():
                package = self._package(name, choices)
                found[package.name] = package
                for dependency in choices[0].get("Depends", "").split(","):
                    alternatives = _names_in(dependency)
                    if alternatives and seen.isdisjoint(alternatives):
                        seen.add(alternatives[0])
                        names.append(alternatives[0])
        return list(found.values())

    async def _look_up(self, names: list[str]) -> list[dict[str, str]]:
        script = shell.script("install/opkg_index") + shell.line(("look_up", " ".join(names)))
        output = await self.run_job(script, shown=f"look up {', '.join(names)}", log_output=False)
        entries = read_entries(output.stdout)
        # Each name is compared with each entry.
        if max(len(names), len(entries)) > MAX_LOOKED_UP:
            raise UserError(
                f"The feeds of {self.name} list more than {MAX_LOOKED_UP} packages for this install, "
                "so nothing was installed. Check its feeds."
            )
        return entries

    def _package(self, name: str, choices: list[dict[str, str]]) -> Package:
        """The largest, where feeds offer several."""
        packages = []
        for entry in choices:
            download_bytes = self.require_size(name, entry.get("Size"))
            installed_bytes = read_size(entry.get("Installed-Size"))
            if installed_bytes is None or installed_bytes <= download_bytes:
                installed_bytes = round(download_bytes * self._growth)
            packages.append(
                Package(entry["Package"], entry.get("Version", ""), download_bytes, installed_bytes)
            )
        if not packages:
            raise self.no_size(name)
        return max(packages, key=lambda package: package.installed_bytes)

    async def _rehearse(self, missing: list[str]) -> set[str]:
        arguments = ("--noaction", "install", *missing)
        output = await self.run_job(
            shell.line(self._opkg(*arguments)), shown=shell.line(("opkg", *arguments))
        )
        if re.search(r"\skernel \(= ?|^Upgrading kernel ", output.text, re.M):
            raise self.wrong_kernel()
        if changes := re.findall(r"^(?:Upgrading|Downgrading|Removing) .*", output.text, re.M):
            raise self.would_change([each.rstrip(".") for each in changes])
        names = set(re.findall(rf"^Installing ({NAME}) \(", output.text, re.M))
        if output.status or not names:
            raise self.explain(output)
        return names


def temporary_configuration(own: str, lists_folder: str, relayed: dict[str, str] | None) -> str:
    """The device's own, signature check included, less what forces. `relayed` replaces all its feeds."""
    lines = []
    for line in map(str.strip, own.splitlines()):
        if not line or line.startswith("#") or _OURS_OR_UNSAFE.match(line):
            continue
        if relayed is None:
            lines.append(line)
        elif feed := _FEED.match(line):
            if feed[2] in relayed:
                lines.append(f"{feed[1]} {relayed[feed[2]]}")
        elif not _PROXY.match(line):
            lines.append(line)
    return "\n".join([*lines, f"lists_dir ext {lists_folder}", ""])


def _names_in(field: str) -> list[str]:
    return re.findall(NAME, re.sub(r"\([^()]*+\)", "", field[:5000]))


def _candidates(name: str, entries: list[dict[str, str]]) -> list[dict[str, str]]:
    named = [entry for entry in entries if entry["Package"] == name]
    return named or [entry for entry in entries if name in _names_in(entry.get("Provides", ""))]
