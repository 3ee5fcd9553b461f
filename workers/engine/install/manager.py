"""What opkg, apk and apt have in common, and what OpenWrt's two add: feeds, flash and kernel modules."""

import asyncio
import re
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import count

from backend.bench.errors import UserError
from backend.bench.messages import without_passwords
from backend.bench.steps import Command
from backend.bench.units import format_bytes
from workers.engine import shell
from workers.engine.device import STEP_TIMEOUT_S, Device
from workers.engine.errors import DeviceError, Unreachable
from workers.engine.install.relay import Forward
from workers.engine.lease import to_the_end
from workers.engine.ssh.connection import Output

JOB_TIMEOUT_S = 10 * 60
LONGEST_POLL_S = 2
_LET_IT_FINISH = (
    "It was not interrupted. Do not reboot the device or cut its power until it has ended; then clean the "
    "device and probe it."
)
# Names come from the device and go back into its shell, so nothing looser is taken for one.
NAME = r"[A-Za-z0-9][A-Za-z0-9_.+:-]{0,199}+"
# With the indented lines that go on from it.
_ERROR = re.compile(
    r"^(?:ERROR: |WARNING: |E: |dpkg: |Collected errors|(?:\*+ )?Failed |Signature check failed|Unknown package"
    r"|The following packages have unmet).*(?:\n[ \t].*)*",
    re.M,
)
# An allowance, since their size is known only once they are there.
INDEXES_BYTES = 3 * 2**20
# A package's scripts, its list of files and its entry in the database.
BOOKKEEPING_BYTES = 16 * 2**10


class DownloadFailed(UserError):
    """Nothing was installed, and another way to the feeds may do better."""


class NotInFeeds(UserError):
    def __init__(self, message: str, names: list[str]) -> None:
        super().__init__(message)
        self.names = names


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    download_bytes: int
    installed_bytes: int


@dataclass(frozen=True)
class Store:
    name: str
    df_script: str
    margin_bytes: int
    cure: str


# JFFS2 needs a few free erase blocks even to delete, and a router with full flash forgets its settings.
FLASH = Store(
    "flash",
    "df -Pk /overlay 2>/dev/null || df -Pk /usr",
    512 * 2**10,
    "Remove packages that it does not need, or flash an image that has these built in.",
)
# /tmp is RAM, and may promise more than the kernel has left.
TMP = Store(
    "/tmp",
    "df -Pk /tmp; grep '^MemAvailable:' /proc/meminfo",
    2**20,
    "Delete files in /tmp, or reboot the device.",
)
DISK = Store("disk space", "df -Pk /usr /var", 100 * 2**20, "Make room in /usr and /var.")


class Manager(ABC):
    services_script: str
    """The script that defines `install_without_services`."""
    unpacking_pattern: str
    """Finds a line that is printed before a package's first file is written."""

    def __init__(self, device: Device, relay: Forward | None) -> None:
        self.device = device
        self.relay = relay
        self.name = device.name
        self.folder = f"{device.folder}/install"
        self._numbers = count(1)

    @abstractmethod
    async def plan(self, asked: list[str]) -> list[Package]:
        """All that would be added, once that is shown to fit and to change nothing that is installed."""

    @abstractmethod
    def install_command(self, asked: list[str]) -> Command:
        """Downloads everything before it unpacks anything."""

    async def require_room(self, store: Store, needed_bytes: int, purpose: str) -> None:
        output = await self.device.run(store.df_script, log_output=False)
        free_kib = [int(each) for each in re.findall(r"\s(\d{1,18})\s+\d+%\s", output.stdout)]
        if not free_kib:
            raise UserError(
                f"Cannot tell how much {store.name} is free on {self.name}, so nothing was installed. "
                f"Check that `{store.df_script}` works there."
            )
        free_kib += [int(each) for each in re.findall(r"^MemAvailable:\s+(\d{1,18}) kB", output.stdout, re.M)]
        free_bytes = min(free_kib) * 1024
        figures = (
            f"{format_bytes(free_bytes)} is free, about {format_bytes(needed_bytes)} is needed for {purpose}, "
            f"and {format_bytes(store.margin_bytes)} must stay free"
        )
        if free_bytes - needed_bytes < store.margin_bytes:
            raise UserError(
                f"{self.name} has too little {store.name}: {figures}. Nothing was installed. {store.cure}"
            )
        self.device.note(f"Enough {store.name}: {figures}.")

    def explain(self, output: Output) -> UserError:
        """Why a command failed that unpacked nothing."""
        return self.refused(output)

    def would_change(self, changes: list[str]) -> UserError:
        return UserError(
            f"The install would change what {self.name} already has, so nothing was installed: "
            f"{'; '.join(changes)[:500]}. Bring the device up to date yourself, then install again."
        )

    def require_size(self, name: str, value: object) -> int:
        if (size := read_size(value)) is None:
            raise self.no_size(name)
        return size

    def no_size(self, name: str) -> UserError:
        return UserError(
            f"The feeds of {self.name} give no size for {name}, so it is not known to fit, and nothing was "
            "installed. Install it by hand."
        )

    def refused(self, output: Output) -> UserError:
        return UserError(
            f"The package manager of {self.name} refuses, and nothing was installed: {complaint(output)}\n"
            "Put that right on the device, and install again."
        )

    async def run_job(
        self,
        script: str,
        *,
        shown: str | None = None,
        timeout_s: float = JOB_TIMEOUT_S,
        log_output: bool = True,
    ) -> Output:
        """Detached from steps, the release and the undo timer. A cancellation takes effect once it has ended.

        One runs at a time, in `folder`, which goes with the run's own. Its stderr arrives in stdout.
        """
        return await to_the_end(self._run_job(script, shown or script, timeout_s, log_output))

    async def _run_job(self, script: str, shown: str, timeout_s: float, log_output: bool) -> Output:
        try:
            output = await self._start_and_wait(script, shown, timeout_s)
        except (Unreachable, TimeoutError) as error:
            # Not Unreachable, which invites another try.
            raise DeviceError(f"Lost contact with {self.name} during `{shown}`. {_LET_IT_FINISH}") from error
        return await self.device.record(shown, output, log_output=log_output)

    async def _start_and_wait(self, script: str, shown: str, timeout_s: float) -> Output:
        number = next(self._numbers)
        started = await self._send(f"job() {{\n{script}\n}}\nmkdir -p install && start_job {number}")
        if started.status:
            await self.device.check_tmp()
            raise UserError(f"Cannot write in /tmp on {self.name}: {started.text[-300:]}. Make room there.")
        deadline = time.monotonic() + timeout_s
        pause_s = 0.05
        while True:
            state, _, printed = (await self._send(f"report_job {number}")).stdout.partition("\n")
            # Before anything quotes a part of it, which may begin in the middle of a URL.
            printed = without_passwords(printed)
            if ended := re.fullmatch(r"ended (\d{1,3})", state):
                return Output(int(ended[1]), printed)
            if state != "running":
                raise DeviceError(
                    f"Something on {self.name} killed `{shown}`, perhaps for lack of memory. Check its packages "
                    f"and services by hand. Its last words: {printed[-300:]}"
                )
            if time.monotonic() > deadline:
                raise DeviceError(
                    f"On {self.name}, `{shown}` still runs after {timeout_s / 60:.0f} min. {_LET_IT_FINISH}"
                )
            await asyncio.sleep(pause_s)
            pause_s = min(pause_s * 2, LONGEST_POLL_S)

    async def _send(self, script: str) -> Output:
        output = await self.device.send(shell.script("install/job") + script, STEP_TIMEOUT_S)
        if self.relay:
            await self.relay.restore()
        return output


def complaint(output: Output) -> str:
    """The first errors, since a package manager goes on after one, and prints pages about the rest."""
    said = re.sub(r"^@@service .*\n?", "", output.text, flags=re.M).strip()
    errors = "\n".join(dict.fromkeys(_ERROR.findall(said)))
    return errors[:600] or said[-600:] or f"exit status {output.status}"


def names_of(packages: list[Package]) -> str:
    return ", ".join(package.name for package in packages)


def read_entries(text: str) -> list[dict[str, str]]:
    """The paragraphs of a Debian-style index or status file."""
    entries = [dict(re.findall(r"^([\w-]+): (.*)$", part, re.M)) for part in text.split("\n\n")]
    return [entry for entry in entries if re.fullmatch(NAME, entry.get("Package", ""))]


def read_size(value: object) -> int | None:
    return int(str(value)) if re.fullmatch(r"[0-9]{1,15}", str(value)) else None


class OpenWrtManager(Manager):
    services_script = "install/openwrt"
    download_failure_pattern: str

    def explain(self, output: Output) -> UserError:
        if re.search(self.download_failure_pattern, output.text, re.M):
            return self.download_failed(output)
        return self.refused(output)

    async def require_room_for_indexes(self) -> None:
        await self.require_room(TMP, INDEXES_BYTES, "the lists of packages")

    async def require_flash(self, plan: list[Package]) -> None:
        needed_bytes = sum(package.installed_bytes + BOOKKEEPING_BYTES for package in plan)
        await self.require_room(FLASH, needed_bytes, names_of(plan))

    def download_failed(self, output: Output) -> UserError:
        name, relay = self.name, self.relay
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
        relay = self.relay
        if relay and set(self.device.facts.feeds) - set(relay.feeds):
            cure = "Tick all of its feeds."
        else:
            cure = "Check that all of its feeds are set and answer."
        if any(name.startswith("kmod-") for name in names):
            cure += " Kernel modules may have a feed of their own, with kmods in its address."
        return NotInFeeds(
            f"The feeds of {self.name} do not have {', '.join(names)}, so nothing was installed. {cure}",
            names,
        )

    def wrong_kernel(self) -> UserError:
        return UserError(
            f"The kernel modules in the feeds were built for another kernel than the one {self.name} runs, "
            "so nothing was installed: such a module could crash it. This happens with a private build, or a "
            "snapshot that has been superseded. Flash an official release, or an image with the modules built in."
        )
