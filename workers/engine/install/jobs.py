"""Runs a package manager detached from steps, the release and the undo timer, and waits for it."""

import asyncio
import re
import time
from itertools import count

from backend.bench.errors import UserError
from backend.bench.messages import without_passwords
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


class Jobs:
    """One at a time. Each starts in `folder`, which goes with the run's own."""

    def __init__(self, device: Device, relay: Forward | None) -> None:
        self.device = device
        self.relay = relay
        self.name = device.name
        self.folder = f"{device.folder}/install"
        self._numbers = count(1)

    async def run(
        self,
        script: str,
        *,
        shown: str | None = None,
        timeout_s: float = JOB_TIMEOUT_S,
        log_output: bool = True,
    ) -> Output:
        """Its stderr arrives in stdout. A cancellation takes effect once the job has ended."""
        return await to_the_end(self._run(script, shown or script, timeout_s, log_output))

    async def _run(self, script: str, shown: str, timeout_s: float, log_output: bool) -> Output:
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
