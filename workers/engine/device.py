"""A device during a run: each step runs once, survives a dropped connection, and has its undo on file first."""

import asyncio
import re
import time
from collections.abc import Callable, Iterable
from itertools import count

from backend.bench.devices.facts import Facts
from backend.bench.devices.inspection import TMP_NEEDED_KIB
from backend.bench.devices.testbeds import PlaceOrDevice
from backend.bench.errors import Unsupported
from backend.bench.measure.progress import LogEntry
from backend.bench.needs import explain_missing, is_met
from backend.bench.steps import Change, Command, Daemon, File, Step, Wait, command
from backend.bench.units import format_bytes
from workers.engine import shell
from workers.engine.errors import DeviceError, StepFailed, Unreachable
from workers.engine.ssh.connection import Connection, Output

STEP_TIMEOUT_S = 60
WAIT_S = 30
RECONNECT_S = 60
UNDO_PATIENCE_S = 5
LOGGED_OUTPUT_CHARACTERS = 2000
_NOT_HELD = "@@tunnelbench-not-held"


class LeaseLost(DeviceError):
    pass


def tmp_full(name: str, free_kib: int) -> DeviceError:
    return DeviceError(
        f"/tmp on {name} is full: {format_bytes(free_kib * 1024)} is free, and a run needs {TMP_NEEDED_KIB} KiB. "
        "Delete files there, or reboot the device."
    )


class Device:
    """Made by workers.engine.lease.held. Takes one step at a time: a new one ends any that still runs."""

    facts: Facts

    def __init__(
        self,
        connection: Connection,
        place: PlaceOrDevice,
        log: Callable[[LogEntry], None],
        *,
        folder: str,
        token: str,
        grace_s: int,
    ) -> None:
        self.connection = connection
        self.name = connection.name
        self.place = place
        self.folder = folder
        self.log = log
        self.grace_s = grace_s
        self.held_until = time.monotonic() + grace_s
        self.is_left_alone = False
        """While it is being flashed, the lease is neither renewed nor given back. The reboot ends it."""
        self._token = token
        self._step_numbers = count(1)
        # All of one width, so that the shell sorts them.
        self._last_undo = 10**6
        self._undo_numbers: dict[Command, int] = {}

    def note(self, text: str, output: str = "") -> None:
        self.log(LogEntry(place=self.place, kind="note", text=text, output=output))

    async def send(
        self, script: str, timeout_s: float, *, hold_s: int = 0, reconnect_s: float = RECONNECT_S
    ) -> Output:
        """Run a script that is safe to repeat, if the device is still ours, and put off its timer."""
        hold_s += self.grace_s
        guarded = self._if_held(f". ./library.sh\nrenew {hold_s}\n{script}")
        sent_at = time.monotonic()
        output = await self._run_through_drops(guarded, timeout_s, reconnect_s)
        if output.stdout.startswith(_NOT_HELD):
            raise self._lease_lost()
        self.held_until = max(self.held_until, sent_at + hold_s)
        return output

    async def pipe(
        self, script: str, timeout_s: float, given: Iterable[bytes] = (), *, max_bytes: int
    ) -> bytes:
        """Connection.pipe in the run's folder, if the device is still ours."""
        printed = await self.connection.pipe(self._if_held(script), timeout_s, given, max_bytes=max_bytes)
        if printed.startswith(_NOT_HELD.encode()):
            raise self._lease_lost()
        return printed

    async def run(
        self,
        script: str,
        *,
        shown: str | None = None,
        timeout_s: float = STEP_TIMEOUT_S,
        hold_s: int = 0,
        log_output: bool = True,
    ) -> Output:
        """Run a script exactly once. `shown` stands for it in the log. Its stderr arrives in stdout."""
        shown = shown or script
        try:
            step = f"step() {{\n{script}\n}}\nonce {next(self._step_numbers)}"
            output = await self.send(step, timeout_s, hold_s=hold_s)
        except TimeoutError:
            self.log(LogEntry(place=self.place, kind="error", text=shown, output="Timed out."))
            raise StepFailed(
                f"On the {self.place}, `{shown}` did not end within {timeout_s:.0f} s."
            ) from None
        return await self.record(shown, output, log_output=log_output or bool(output.status))

    async def record(self, shown: str, output: Output, *, log_output: bool) -> Output:
        """Log a script that has ended. If it failed for a full /tmp, that is raised."""
        logged = output.text[-LOGGED_OUTPUT_CHARACTERS:] if log_output else ""
        self.log(
            LogEntry(
                place=self.place, kind="error" if output.status else "command", text=shown, output=logged
            )
        )
        if output.status:
            await self.check_tmp()
        return output

    async def require(
        self, script: str, *, shown: str | None = None, hold_s: int = 0, log_output: bool = True
    ) -> str:
        output = await self.run(script, shown=shown, hold_s=hold_s, log_output=log_output)
        if output.status:
            raise self._failure(shown or script, output)
        return output.stdout

    def _failure(self, shown: str, output: Output) -> StepFailed:
        said = output.text[-300:] or f"exit status {output.status}"
        return StepFailed(f"On the {self.place}, `{shown}` failed: {said}")

    async def apply(self, step: Step) -> None:
        match step:
            case Change():
                await self._change(step)
            case File():
                await self.require(
                    f"umask 077; {shell.write(step.name, step.text)}", shown=f"write {step.name}"
                )
            case Daemon():
                await self.require(self.spawning(step.name, step.run), shown=f"{shell.line(step.run)} &")
            case Wait():
                until = shell.line(step.until)
                output = await self.run(f"await {WAIT_S} {until}", shown=f"wait for {step.what}: {until}")
                if output.status:
                    raise StepFailed(f"On the {self.place}, {step.what} did not come up within {WAIT_S} s.")

    def spawning(self, name: str, run: Command) -> str:
        """The script that starts a detached process, with its end on file."""
        return f"{self.undoing(command('stop {}', name))} && {shell.line(('spawn', name, *run))}"

    def undoing(self, undo: Command) -> str:
        """The script that puts an undo on file. Join the change to it with `&&`."""
        if undo not in self._undo_numbers:
            self._last_undo += 1
            self._undo_numbers[undo] = self._last_undo
        return shell.write(f"undo.{self._undo_numbers[undo]}", shell.line(undo) + "\n")

    async def watch_for(self, markers: list[str]) -> None:
        """Words that may not show among links, addresses, routes or firewall rules once the run is over."""
        script = shell.line(("printf", r"%s\n", *markers)) + " >>markers"
        await self.require(script, shown=f"note for the final check: {' '.join(markers)}")

    def mark(self) -> int:
        return self._last_undo

    async def unwind(self, mark: int) -> None:
        """Undo the changes made since `mark`."""
        undos = [undo for undo, number in self._undo_numbers.items() if number > mark]
        if undos:
            for undo in undos:
                del self._undo_numbers[undo]
            shown = "\n".join(map(shell.line, reversed(undos)))
            output = await self.run(
                f"unwind {mark}; await {UNDO_PATIENCE_S} settle_debts {mark}", shown=shown
            )
            if output.status:
                raise DeviceError(
                    f"A change on {self.name} could not be undone, and later cases would be measured "
                    f"on top of it: {output.text[-300:]}"
                )

    async def check_tmp(self) -> None:
        """A full /tmp shows as all kinds of other faults, so it is ruled out before any of those is believed."""
        output = await self.send("df -Pk . | awk 'NR == 2 { print $4 }'", STEP_TIMEOUT_S)
        if re.fullmatch(r"[0-9]{1,2}", output.text) and int(output.text) < 16:
            raise tmp_full(self.name, int(output.text))

    def _if_held(self, script: str) -> str:
        return (
            shell.assign(folder=self.folder, token=self._token)
            # Silent, because the word is only looked for at the very start of the output.
            + '{ cd "$folder" && read -r held <token; } 2>/dev/null && [ "$held" = "$token" ] ||\n'
            + f"{{ echo {_NOT_HELD}; exit; }}\n"
            + script
        )

    def _lease_lost(self) -> LeaseLost:
        return LeaseLost(
            f"This run no longer holds {self.name}: the device rebooted, or it undid the run's "
            "changes after losing contact, or a later run took over. Run again."
        )

    async def _change(self, change: Change) -> None:
        do = shell.line(change.do)
        script = f"{self.undoing(change.undo)} && {do}" if change.undo else do
        if change.undo and change.must_undo:
            script += f" && : >owed.{self._undo_numbers[change.undo]}"
        output = await self.run(script, shown=do)
        if not output.status:
            return
        if change.module and not is_met(change.module, self.facts):
            raise Unsupported(explain_missing([change.module], self.facts, self.place))
        if change.unsupported:
            # That is only the likeliest cause, and the device may have named another.
            said = f" It said: {output.text[-300:]}" if output.text else ""
            raise Unsupported(change.unsupported + said)
        raise self._failure(do, output)

    async def _run_through_drops(self, script: str, timeout_s: float, reconnect_s: float) -> Output:
        deadline = time.monotonic() + timeout_s
        give_up_at = None
        while True:
            try:
                # However late the connection came back, there is time to collect what has ended meanwhile.
                return await self.connection.run(script, max(deadline - time.monotonic(), min(timeout_s, 20)))
            except Unreachable as error:
                if give_up_at is None:
                    give_up_at = max(time.monotonic(), deadline - STEP_TIMEOUT_S) + reconnect_s
                    self.note(f"{error} Reconnecting.")
                elif time.monotonic() > give_up_at:
                    raise
                await asyncio.sleep(1)
