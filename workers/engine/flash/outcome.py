"""Waits for a router that may have been flashed, and finds out what became of it."""

import asyncssh

from backend.bench.devices.facts import Facts
from backend.bench.devices.sections import Sections
from backend.bench.devices.testbeds import Access
from backend.bench.errors import UserError
from backend.bench.openwrt.sysupgrade import packages_not_in, read_packages
from workers.engine import shell
from workers.engine.errors import HostKeyChanged
from workers.engine.flash.preparation import addresses_up, refusal
from workers.engine.flash.records import BootedOldImage, Departure, Expected, NeverReturned, NeverStarted
from workers.engine.observer import Observer
from workers.engine.probe import probe
from workers.engine.reboot import LOOK_TIMEOUT_S, looks
from workers.engine.ssh.connection import Connection

RETURN_TIMEOUT_S = 10 * 60
_KEEP_POWER = (
    "It may still be writing: do not cut its power before you have looked at its lights or its console."
)


async def await_return(
    access: Access,
    key: asyncssh.SSHKey,
    observer: Observer,
    expected: Expected,
    departure: Departure,
    timeout_s: float = RETURN_TIMEOUT_S,
) -> Facts:
    """Settles a flash, whoever started it. It needs no lease, never flashes, and looks at least once.

    Raises NeverStarted or another FlashRefused if nothing was written, BootedOldImage, or NeverReturned.
    The facts include the installed packages.
    """
    name = Connection(access, key).name
    waited = f"after {timeout_s:.0f} s"
    async for is_last in looks(timeout_s, pause_s=0.1):
        try:
            sections, facts = await _look(access, key, departure)
        except HostKeyChanged as error:
            raise NeverReturned(f"{name} may have lost its configuration in the flash. {error}") from None
        except (UserError, TimeoutError) as error:
            fault = f"{name} is not back from its flash {waited}. {_KEEP_POWER} {error}".strip()
        else:
            if facts is None:
                _check_started(name, sections)
                said = " ".join(sections["said"].split())[-300:] or "nothing"
                fault = f"{name} has not rebooted {waited}. {_KEEP_POWER} sysupgrade said: {said}"
            else:
                _check_image(name, facts, sections["mark"], expected, departure)
                missing = sorted(set(departure.addresses) - addresses_up(facts))
                # A start script that never ends is no reason to give a router up.
                if not missing and (sections["state"] == "booted" or is_last):
                    observer.note(
                        f"{name} is back, running {facts.firmware} {facts.firmware.revision}.", "device"
                    )
                    return facts
                fault = (
                    f"{name} runs the new image, but {waited} it has no working port with "
                    f"{' or '.join(missing)}. Check its network settings and cables."
                )
    raise NeverReturned(fault)


async def _look(access: Access, key: asyncssh.SSHKey, departure: Departure) -> tuple[Sections, Facts | None]:
    """There are facts only from a new boot."""
    script = (
        shell.assign(old_boot_id=departure.boot_id)
        + shell.script("flash/common")
        + shell.script("flash/look")
    )
    async with Connection(access, key) as connection:
        sections = Sections.parse((await connection.run(script, LOOK_TIMEOUT_S)).stdout)
        if sections["state"] not in ("booting", "booted"):
            return sections, None
        facts = await probe(connection)
    firmware = facts.firmware.model_copy(update={"packages": read_packages(sections["packages"])})
    return sections, facts.model_copy(update={"firmware": firmware})


def _check_started(name: str, sections: Sections) -> None:
    if sections["state"] == "unstarted":
        raise NeverStarted(f"The flash of {name} never started, and nothing was written. Try again.")
    if sections["state"] == "refused":
        raise refusal(name, sections["said"])


def _check_image(name: str, facts: Facts, mark: str, expected: Expected, departure: Departure) -> None:
    revision, installed = facts.firmware.revision, facts.firmware.packages
    is_rebuild = revision == departure.revision
    if facts.rootfs_type == "initramfs":
        sign = "it runs from RAM, as a recovery system does"
    elif revision != expected.revision:
        sign = f"it runs {'its old revision ' if is_rebuild else ''}{revision}, not {expected.revision}"
    elif mark == departure.boot_id:
        sign = "it still has a file that a flash would have removed"
    elif is_rebuild and installed and (lacking := packages_not_in(installed, expected.packages or {})):
        sign = f"it lacks the image's {', '.join(lacking)[:200]}"
    else:
        return
    raise BootedOldImage(
        f"{name} rebooted, but not into the new image: {sign}. The write failed, or the router fell back to "
        "another partition.",
        facts,
    )
