"""Flashes an OpenWrt router with sysupgrade. No check is ever forced, and the configuration is always kept."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import asyncssh

from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Access
from backend.bench.errors import UserError
from backend.bench.measure.progress import LogEntry
from workers.engine import shell
from workers.engine.device import STEP_TIMEOUT_S, Device
from workers.engine.errors import StepFailed
from workers.engine.flash import preparation
from workers.engine.flash.outcome import RETURN_TIMEOUT_S, await_return
from workers.engine.flash.records import Departure, FlashDisturbed, FlashRefused, ImageFile
from workers.engine.lease import Holder, held_alone, to_the_end
from workers.engine.observer import Observer

# As in scripts/flash/common.sh.
_FLASHING = "/tmp/tunnelbench-flash"


async def flash(
    access: Access,
    key: asyncssh.SSHKey,
    observer: Observer,
    holder: Holder,
    image: ImageFile,
    *,
    restore: bytes | None = None,
    before_writing: Callable[[Departure], Awaitable[None]],
    timeout_s: float = RETURN_TIMEOUT_S,
) -> Facts:
    """Returns the facts of the new boot. Give it the testbed's `Router`, and it waits for its test addresses.

    `restore` is an earlier backup to boot with. Nothing is flashed unless `before_writing` returns. After that
    it ends as `await_return` does. A cancellation then ends only the waiting, which `await_return` can take up.
    """
    if access.namespace:
        raise FlashRefused(f"{access.name or 'The device'} is a network namespace, which cannot be flashed.")
    size_bytes = await asyncio.to_thread(preparation.check_file, image)
    async with held_alone(access, key, observer, holder) as device:
        name = device.name
        try:
            departure = await preparation.prepare(device, key, image, size_bytes, restore)
        except StepFailed as error:
            raise FlashDisturbed(f"{name} was not flashed. {error}") from None
        except TimeoutError:
            raise FlashDisturbed(f"{name} was not flashed: it stopped answering. Check its load.") from None
        await before_writing(departure)
        device.is_left_alone = True
        try:
            await to_the_end(_start(device, restores=restore is not None))
            return await await_return(access, key, observer, image, departure, timeout_s)
        except FlashRefused:
            device.is_left_alone = False
            raise
        except asyncio.CancelledError:
            observer.left_dirty(device.place, f"{name} is being flashed. Do not cut its power.")
            raise


async def _start(device: Device, *, restores: bool) -> None:
    upgrade = preparation.sysupgrade(_FLASHING, restores=restores)
    script = (
        shell.script("flash/common")
        + f"upgrade() {{ {upgrade}; }}\nremove_scratch() {{ {shell.line(preparation.REMOVE_SCRATCH)}; }}\n"
        + shell.script("flash/start")
    )
    device.log(LogEntry(place=device.place, kind="command", text=f"{upgrade} &"))
    device.note("Flashing. Do not cut the router's power.")
    # Whether it arrived shows only on the router.
    with suppress(UserError, TimeoutError):
        await device.send(script, STEP_TIMEOUT_S, reconnect_s=0)
