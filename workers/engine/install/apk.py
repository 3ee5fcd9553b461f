"""apk-tools 3, as OpenWrt has it from 25.12."""

import json
import re

from backend.bench.errors import UserError
from backend.bench.steps import Command
from workers.engine import shell
from workers.engine.install.manager import NAME, TMP, OpenWrtManager, Package
from workers.engine.ssh.connection import Output

_CHANGE = re.compile(r"^\( *\d+/\d+\) (.*)$", re.M)
_ADDITION = re.compile(rf"Installing ({NAME})(?:@\S+)? \((\S+)\)")


class Apk(OpenWrtManager):
    unpacking_pattern = r"^\( *\d+/\d+\) Installing "
    download_failure_pattern = r"^\d+ unavailable, |^ERROR: wget: |^\( *\d+/\d+\) Downloading .*\nERROR: "

    async def plan(self, asked: list[str]) -> list[Package]:
        await self._configure()
        await self.require_room_for_indexes()
        updated = await self._run("update")
        # Unless forced, apk adds nothing while any one feed is missing.
        if updated.status:
            raise self.explain(updated)
        versions = await self._rehearse(asked)
        if not versions:
            return []
        plan = await self._measure(versions)
        await self.require_flash(plan)
        await self.require_room(TMP, sum(package.download_bytes for package in plan), "the downloads")
        return plan

    def install_command(self, asked: list[str]) -> Command:
        # Otherwise apk unpacks straight from the network, and a drop leaves half a package.
        return self._apk("add", "--cache-predownload", *asked)

    def _apk(self, *arguments: str) -> Command:
        feeds = ("--repositories-file", f"{self.folder}/repositories") if self.relay else ()
        return ("apk", *feeds, "--cache-dir", f"{self.folder}/cache", *arguments)

    async def _run(self, *arguments: str) -> Output:
        return await self.run_job(shell.line(self._apk(*arguments)), shown=shell.line(("apk", *arguments)))

    async def _configure(self) -> None:
        script = "mkdir -p install/cache"
        if relay := self.relay:
            feeds = "".join(f"{relay.address_of(feed)}\n" for feed in relay.feeds)
            script += f" && {shell.write('install/repositories', feeds)}"
        await self.device.require(script, shown="prepare a temporary cache for apk")

    async def _rehearse(self, asked: list[str]) -> dict[str, str]:
        output = await self._run("add", "--simulate", *asked)
        changes = _CHANGE.findall(output.text)
        unknown = re.findall(rf"(?<![\w.+:-])({NAME}) \(no such package\)", output.text)
        if "kernel" in unknown or re.search(r"breaks: \S{1,400}\[kernel=|ing kernel \(", output.text):
            raise self.wrong_kernel()
        if unknown:
            raise self.unknown(unknown)
        # That is all it says of a package whose files or script once failed, whatever is asked for now.
        if re.search(r"^\d+ errors?; ", output.text, re.M) and "ERROR: " not in output.text:
            raise UserError(
                f"An earlier install on {self.name} left a package broken, so nothing was installed. "
                "Run `apk fix` there, or remove the package that it names, then install again."
            )
        if output.status:
            raise self.refused(output)
        if others := [change for change in changes if not _ADDITION.match(change)]:
            raise self.would_change(others)
        return dict(_ADDITION.findall("\n".join(changes)))

    async def _measure(self, versions: dict[str, str]) -> list[Package]:
        fields = "name,version,installed-size,file-size"
        # apk 3.0 finds nothing for NAME=VERSION, nor for NAME-VERSION if the version has a tilde.
        output = await self._run("query", "--all-matches", "--format", "json", "--fields", fields, *versions)
        try:
            warnings = re.split(r"(?m)^\[", output.text)[0]
            entries, _ = json.JSONDecoder().raw_decode(output.text, len(warnings))
            found = {(entry["name"], entry["version"]): entry for entry in entries}
        except (ValueError, TypeError, KeyError, RecursionError):
            raise self.refused(output) from None
        plan = []
        for name, version in versions.items():
            entry = found.get((name, version), {})
            download_bytes = self.require_size(name, entry.get("file-size"))
            # apk leaves out a size of zero, which a package without files has.
            installed_bytes = self.require_size(name, entry.get("installed-size", 0))
            plan.append(Package(name, version, download_bytes, installed_bytes))
        return plan
