"""Reboots a leased device, or cuts its power and gives it back."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from django.conf import settings

from backend.bench.errors import UserError
from backend.health.models import RecoveryStep
from backend.health.power.contract import Switch
from backend.health.services import plugs, restarts
from backend.inventory.models import Device, Errand
from backend.inventory.services.devices import is_pinned
from backend.jobs.leases import end_work
from workers.engine import reboot
from workers.engine.errors import DeviceError
from workers.engine.lease import to_the_end
from workers.tasks.attempt import Attempt, Outcome


class RestartAttempt(Attempt[Errand]):
    KINDS = (Errand.Kind.REBOOT, Errand.Kind.POWER_CYCLE, Errand.Kind.POWER_ON)
    _met_other_work = False

    async def perform(self) -> None:
        assert self.claim.work.device, "only a device is restarted"
        self._device: Device = self.claim.work.device
        if self.claim.work.kind == Errand.Kind.POWER_ON:
            await self._switch_back_on()
        else:
            await self._restart()

    def end(self, errand: Errand, outcome: Outcome) -> None:
        step = restarts.step_of(errand)
        if outcome.state == Errand.State.QUEUED and not step.has_acted:
            end_work(errand, Errand.State.QUEUED, "")
            return
        if self._met_other_work:
            RecoveryStep.objects.filter(pk=step.pk).update(met_other_work=True)
        if outcome.state == Errand.State.FINISHED:
            message = "" if errand.kind == Errand.Kind.POWER_ON else "It came back with a new boot id."
            restarts.finish_step(step, RecoveryStep.Outcome.DONE, message)
            super().end(errand, outcome)
            return
        # Handed back, it would restart the device a second time.
        message = outcome.message or "The worker stopped before the device was back."
        result = RecoveryStep.Outcome.FAILED
        if isinstance(self.error, restarts.Obstacle):
            result = self.error.outcome if step.recovery_id else RecoveryStep.Outcome.REFUSED
        restarts.finish_step(step, result, message)
        end_work(errand, Errand.State.FAILED, message, self.dirty)

    async def _restart(self) -> None:
        access, key = self._device.to_access(), self.key
        switch = await self.store(restarts.clear_to_act, self.claim)
        if switch and not switch.turns_on_by_itself:
            # A plug that cannot be switched on is never switched off.
            await asyncio.to_thread(switch.set_power, on=True)
        if switch:
            for other in await self.store(plugs.on_same_outlet, self._device):
                await self._look_at_neighbour(other)
        seen = None
        try:
            seen = await reboot.look(access, key, self.holder)
        except reboot.Silent:
            if switch is None:
                raise
        except (reboot.AtWork, reboot.OutOfSight) as error:
            self._met_other_work = isinstance(error, reboot.AtWork)
            raise restarts.NotNow(str(error)) from None
        except DeviceError as error:
            raise restarts.NeedsPerson(str(error)) from None
        old_id = _boot_id(self._device, seen)
        if reboot.is_own_boot(old_id):
            raise restarts.NeedsPerson(f"{self._device} is the machine that this worker runs on.")

        permitted_until = time.monotonic() + restarts.permit_s()
        going_down = await self.store(restarts.commit_to_act, self.claim)
        self.dirty |= dict.fromkeys(going_down, "It was restarted.")
        if switch:
            await to_the_end(self._cycle(switch, partial(_require_before, permitted_until)))
        elif seen:
            await reboot.reboot(access, key, seen, restarts.permit_s())
        self.note(f"Waiting for {self._device} to boot.")
        await reboot.await_new_boot(access, key, old_id, settings.REBOOT_TIMEOUT_S)

    async def _look_at_neighbour(self, other: Device) -> None:
        """It loses its power too. One that does not answer may be dead of the same cause."""
        seen = None
        try:
            if other.state != Device.State.RETIRED and is_pinned(other):
                seen = await reboot.look(other.to_access(), self.key, self.holder)
        except reboot.AtWork as error:
            self._met_other_work = True
            raise restarts.NotNow(f"It would also cut off {other}. {error}") from None
        except DeviceError:
            pass
        if reboot.is_own_boot(_boot_id(other, seen)):
            raise restarts.NeedsPerson(f"Its plug also feeds {other}, the machine that this worker runs on.")

    async def _cycle(self, switch: Switch, require_lease: Callable[[], None]) -> None:
        off_s = settings.POWER_OFF_S
        try:
            await asyncio.to_thread(switch.set_power, on=False, off_s=off_s, before_sending=require_lease)
            await asyncio.sleep(off_s)
        finally:
            # Also after an error, as only the answer may have been lost.
            if not switch.turns_on_by_itself:
                await self._switch_on(switch)

    async def _switch_back_on(self) -> None:
        if owing := await self.store(plugs.plug_of, self._device):
            if owing.site != self._device.site:
                raise UserError(f"Its plug is at the site {owing.site}.")
            await self._switch_on(plugs.switch_of(owing))

    async def _switch_on(self, switch: Switch) -> None:
        await asyncio.to_thread(switch.set_power, on=True)
        await self.store(restarts.note_power_on, self.claim)


def _boot_id(device: Device, seen: reboot.Boot | None) -> str | None:
    facts = device.probed
    return seen.id if seen else facts.boot_id if facts else None


def _require_before(deadline: float) -> None:
    if time.monotonic() >= deadline:
        raise UserError(
            "The worker was held up for so long that it may have lost the device. Nothing was cut."
        )
