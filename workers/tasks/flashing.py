"""Brings a leased router to an image, and settles a flash that an earlier worker left unfinished."""

import asyncio
from collections.abc import Awaitable, Collection
from functools import partial
from pathlib import Path
from typing import Any

from asyncssh import SSHKey
from django.conf import settings
from django.utils import timezone

from backend.bench import needs
from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Access
from backend.bench.errors import UserError
from backend.bench.measure.progress import LogEntry
from backend.bench.tunnels import all_needs
from backend.inventory.models import Device, Image
from backend.inventory.services import images
from backend.jobs.firmware import compatibility, flashes
from backend.jobs.firmware.compatibility import Failure, NotFlashed
from backend.jobs.models import Flash
from workers.engine import flash as engine
from workers.engine.flash import records
from workers.engine.flash.outcome import await_return
from workers.engine.install import install_packages
from workers.engine.probe import probe_access
from workers.tasks import logins
from workers.tasks.attempt import Attempt
from workers.tasks.image_transfer import intact_file

# However late it comes, whoever settles a flash gives a rebooting router this long.
SHORTEST_WAIT_S = 60
_FAILURES: dict[type[UserError], str] = {
    records.CompatVersionRefused: Failure.COMPAT_VERSION,
    # A refusal would make the nights give the build up.
    records.FlashDisturbed: "",
    records.FlashRefused: Failure.REFUSED,
    records.BootedOldImage: Failure.OLD_IMAGE,
    records.NeverReturned: Failure.NEVER_RETURNED,
}


class Flasher:
    def __init__(self, attempt: Attempt[Any], device: Device, access: Access) -> None:
        self._attempt = attempt
        self._claim = attempt.claim
        self._store = attempt.store
        self._device = device
        self._access = access
        self._flash: Flash | None = None

    @property
    def _login(self) -> tuple[Access, SSHKey, Attempt[Any]]:
        """What each of the engine's operations takes first."""
        return self._access, self._attempt.key, self._attempt

    async def bring_to(self, image: Image, packages: Collection[str] = ()) -> None:
        """Flash unless the router runs the image already, then install those of `packages` that it lacks."""
        if reason := await self._store(compatibility.why_not_flashable, self._device):
            raise NotFlashed(reason)
        facts = await self._probe()
        running = await self._store(compatibility.running_image, self._device, facts)
        if running == image:
            self._attempt.note(f"{self._device} runs {image} already.")
        else:
            await self._secure_way_back()
            restore = await self._store(self._configuration_for, image, facts, running)
            async with intact_file(self._attempt, image) as path:
                facts = await self._write(image, path, facts, restore)
        try:
            await self._install(image, packages, facts)
        except UserError as error:
            raise NotFlashed(str(error), Failure.PACKAGES) from None
        if await self._store(self._claim.work.flashes.filter(state=Flash.State.BOOTED).exists):
            await self._put_packages_back(image)

    async def settle(self) -> None:
        """Only watches. Whatever keeps it from seeing the router come back leads to quarantine."""
        unfinished = self._device.flashes.filter(state=Flash.State.WRITING).select_related("image", "device")
        self._flash = flash = await self._store(unfinished.first)
        if flash is None:
            return
        departure = records.Departure(
            boot_id=flash.old_boot_id, revision=flash.old_revision or None, addresses=flash.addresses
        )
        expected = records.Expected(revision=flash.image.revision, packages=flash.image.packages)
        left_s = settings.FLASH_TIMEOUT_S - (timezone.now() - flash.started_at).total_seconds()
        timeout_s = max(left_s, min(SHORTEST_WAIT_S, settings.FLASH_TIMEOUT_S))
        try:
            await self._record(await_return(*self._login, expected, departure, timeout_s))
        except NotFlashed as error:
            self._attempt.log(LogEntry(kind="error", text=str(error)))

    async def _secure_way_back(self) -> None:
        """The new build may lack the confirmed key's type, and whoever settles the flash reads the stored keys."""
        await logins.learn_keys(self._attempt, self._device)
        if self._device.key_missing_on:
            raise NotFlashed(
                f"{self._device} lets anyone in, and does not have the lab's key. Install it on the device's page.",
                "",  # no fault of the build's
            )
        stored = self._device.to_access()
        self._access = self._access.model_copy(
            update={"other_host_keys": stored.other_host_keys, "jump": stored.jump}
        )

    async def _write(self, image: Image, path: Path, facts: Facts, restore: bytes | None) -> Facts:
        self._attempt.note(
            f"Flashing {image}" + (", with that build's own configuration." if restore else ".")
        )

        async def before_writing(departure: records.Departure) -> None:
            if departure.boot_id != facts.boot_id:
                raise records.FlashDisturbed(
                    f"{self._device} rebooted while its flash was being prepared. Try again."
                )
            self._attempt.is_flashing = True
            self._flash = await self._store(
                flashes.begin,
                self._claim,
                self._device,
                image,
                facts,
                addresses=departure.addresses,
                archive=departure.backup,
                packages=departure.packages or (),
            )

        file = records.ImageFile(
            path=path,
            sha256=image.sha256,
            file_name=image.file_name,
            revision=image.revision,
            target=image.target,
            board_names=image.board_names,
            packages=image.packages,
        )
        try:
            return await self._record(
                engine.flash(
                    *self._login,
                    self._attempt.holder,
                    file,
                    restore=restore,
                    before_writing=before_writing,
                    timeout_s=settings.FLASH_TIMEOUT_S,
                )
            )
        finally:
            self._attempt.is_flashing = False

    def _configuration_for(self, image: Image, facts: Facts, running: Image | None) -> bytes | None:
        """The backup to restore with the image. Raises NotFlashed if that may not go to the router."""
        self._device.refresh_from_db()
        image.refresh_from_db()
        compatibility.require_may_go_to(self._device, image)
        # A router that may be on this very build has a newer configuration than any backup.
        is_going_back = running is not None or facts.firmware.revision != image.revision
        backup = compatibility.latest_backup(self._device, image) if is_going_back else None
        try:
            images.need(image)
            return flashes.archive_of(backup) if backup else None
        except UserError as error:
            raise NotFlashed(str(error)) from None

    async def _record(self, returning: Awaitable[Facts]) -> Facts:
        try:
            facts = await returning
        except tuple(_FAILURES) as error:
            failure = next(failure for kind, failure in _FAILURES.items() if isinstance(error, kind))
            refusal = NotFlashed(LogEntry(kind="error", text=str(error)).text, failure)
            if self._flash and isinstance(error, records.NeverStarted):
                # Nothing speaks against the image, so work that was interrupted may still flash it.
                await self._store(
                    flashes.settle, self._claim, self._flash, Flash.State.NOT_WRITTEN, message=str(refusal)
                )
            elif self._flash:
                await self._store(flashes.failed, self._claim, self._flash, refusal)
            if isinstance(error, records.BootedOldImage):
                await self._attempt.save_facts(self._device, error.facts)
            raise refusal from None
        assert self._flash, "the engine returns only after before_writing"
        await self._store(
            flashes.settle, self._claim, self._flash, Flash.State.BOOTED, boot_id=facts.boot_id or ""
        )
        await self._attempt.save_facts(self._device, facts)
        return facts

    async def _put_packages_back(self, image: Image) -> None:
        """Those that the build had when the router left it. The plan's own are in place by now."""
        backup = await self._store(compatibility.latest_backup, self._device, image)
        if backup and backup.packages:
            facts = await self._probe()
            try:
                await self._install(image, backup.packages, facts)
            except UserError as error:
                self._attempt.log(LogEntry(kind="error", text=f"Kept packages were not put back. {error}"))

    async def _install(self, image: Image, wanted: Collection[str], facts: Facts) -> None:
        """From the files of its earlier installs if it can, since feeds move on and snapshots' are deleted."""
        packages = _lacking(set(wanted) - set(image.packages or ()), facts)
        if not packages:
            return
        # The operator has vouched for the download server, and for no other address that a router names.
        prefix = f"{settings.DOWNLOAD_URL}/"
        feeds = [feed for feed in facts.feeds if settings.DOWNLOAD_URL and feed.startswith(prefix)]
        install = partial(
            install_packages, *self._login, self._attempt.holder, packages=packages, relay_feeds=feeds
        )
        kept = await asyncio.to_thread(images.feed_files, image) if feeds else {}
        files = dict(kept)
        try:
            await install(relay_files=files)
        except UserError as error:
            if not kept:
                raise
            self._attempt.note(
                f"The files kept with {image} were not enough, so its feeds are read afresh. {error}"
            )
            files = {}
            await install(relay_files=files)
        if (files := kept | files) != kept:
            await asyncio.to_thread(images.keep_feed_files, image, files)
        await self._probe()

    async def _probe(self) -> Facts:
        facts = await probe_access(*self._login)
        await self._attempt.save_facts(self._device, facts)
        return facts


def _lacking(packages: Collection[str], facts: Facts) -> list[str]:
    unmet = [need for need in all_needs() if not needs.is_met(need, facts)]
    return [package for package in needs.packages_for(unmet, facts) if package in packages]
