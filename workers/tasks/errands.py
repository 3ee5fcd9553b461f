"""Runs a claimed errand, other than a health check or a restart."""

from asyncssh import SSHKey

from backend.bench.devices.testbeds import Access
from backend.bench.documents import validate
from backend.inventory.errands import ENROLLING, InstallRequest, require_fit_for, start_errand
from backend.inventory.models import Device, Errand, Image, Testbed
from backend.inventory.services.devices import next_step
from backend.jobs.firmware import flashes
from backend.jobs.firmware.compatibility import Failure, NotFlashed
from backend.jobs.models import Flash
from workers.engine.check import check_testbed
from workers.engine.errors import KeyRefused
from workers.engine.install import install_packages
from workers.engine.probe import probe_access
from workers.engine.ssh.login import scan_host_key
from workers.tasks import logins
from workers.tasks.attempt import Attempt, Outcome
from workers.tasks.flashing import Flasher


class ErrandAttempt(Attempt[Errand]):
    async def perform(self) -> None:
        errand = self.claim.work
        try:
            await self._perform(errand)
        except KeyRefused as refusal:
            if errand.device and errand.kind in ENROLLING:
                errand.answer = {"key_refused": True}
                await logins.note_refusal(self, errand.device, refusal)
            raise

    async def _perform(self, errand: Errand) -> None:
        subject = errand.subject
        require_fit_for(errand.kind, subject)
        if isinstance(subject, Testbed):
            findings = await check_testbed(subject.to_bench(), self.key, self, self.holder)
            errand.answer = {"findings": [finding.model_dump(mode="json") for finding in findings]}
        elif errand.kind == Errand.Kind.SCAN:
            scan = _rescan if errand.request.get("rescan") else scan_host_key
            hop, host_key = await scan(subject.to_access(), self.key)
            errand.answer = {"hop": hop, "host_key": host_key}
        elif errand.kind == Errand.Kind.INSTALL_KEY:
            await logins.install_lab_key(self, subject)
        elif errand.kind == Errand.Kind.INSTALL:
            wanted = validate(InstallRequest, errand.request, "The request")
            await install_packages(subject.to_access(), self.key, self, self.holder, **dict(wanted))
            await self._probe(subject)
        elif errand.kind == Errand.Kind.FLASH:
            await self._flash(subject)
        elif errand.kind == Errand.Kind.REKEY:
            await logins.rekey(self, subject)
        elif errand.kind == Errand.Kind.SETTLE:
            await Flasher(self, subject, subject.to_access()).settle()
        else:
            await self._probe(subject)

    def end(self, errand: Errand, outcome: Outcome) -> None:
        errand.answer = self.claim.work.answer
        if outcome.state == Errand.State.FAILED and errand.kind == Errand.Kind.SETTLE:
            # Otherwise the sweep would ask for it again and again.
            for flash in Flash.objects.filter(device=errand.device, state=Flash.State.WRITING):
                flashes.failed(self.claim, flash, NotFlashed(outcome.message, Failure.NEVER_RETURNED))
        super().end(errand, outcome)
        has_key = outcome.state == Errand.State.FINISHED and errand.kind == Errand.Kind.INSTALL_KEY
        if has_key and errand.device:
            start_errand(next_step(errand.device), errand.device, errand.requested_by)

    async def _probe(self, device: Device) -> None:
        facts = await probe_access(device.to_access(), self.key, self)
        await logins.learn_keys(self, device)
        await self.save_facts(device, facts)

    async def _flash(self, device: Device) -> None:
        wanted = Image.objects.filter(pk=self.claim.work.request.get("image", device.pinned_image_id))
        if image := await self.store(wanted.first):
            access = await self.store(_with_test_addresses, device)
            await Flasher(self, device, access).bring_to(image)


def _with_test_addresses(device: Device) -> Access:
    testbed = device.testbeds_as_router.first()
    return testbed.to_bench().router if testbed else device.to_access()


async def _rescan(access: Access, key: SSHKey) -> tuple[str, str]:
    """The jump host's key if it has changed, or else the device's. Nothing is sent through a changed hop."""
    if access.jump:
        unpinned = access.jump.model_copy(update={"host_key": None})
        hop, host_key = await scan_host_key(access.model_copy(update={"jump": unpinned}), key)
        if host_key not in access.jump.host_keys:
            return hop, host_key
    return await scan_host_key(access.model_copy(update={"host_key": None}), key)
