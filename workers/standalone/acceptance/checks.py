"""What `tunnelbench acceptance` does."""

import asyncio
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import asyncssh
import click
from rich.console import Console

from backend.bench.devices.inspection import Expectation, ExpectedPort, judge_device, worst
from backend.bench.errors import UserError
from backend.bench.measure.progress import Progress
from backend.bench.measure.requirements import installable
from backend.bench.needs import packages_for
from backend.bench.openwrt import fwtool
from backend.bench.plans import Case, Plan, Topology
from backend.bench.plans.cases import places_of
from backend.bench.results.reports import Result
from backend.bench.tunnels import BASELINE, tunnels
from backend.bench.uploads.interpretation import Upload
from backend.bench.uploads.script import interpret_transcript, is_transcript
from workers.engine.flash import flash
from workers.engine.flash.records import Departure, ImageFile
from workers.engine.lease import Holder
from workers.engine.observer import Observer
from workers.engine.probe import inspect, lasting_differences, probe_access, state_at_rest
from workers.engine.router_script import run_router_script
from workers.engine.run import run_plan
from workers.engine.ssh.keys import with_all_host_keys
from workers.standalone.acceptance.table import CheckResult, CheckTable, Outcome
from workers.standalone.files import load_testbed
from workers.standalone.packages import offer_packages
from workers.standalone.terminal import TerminalLog, error_console, figure_of, plain, run_until_signalled

# The tunnels run in the first that the testbed has.
_TOPOLOGIES: tuple[Topology, ...] = ("forwarding", "endpoint", "site-to-site", "loopback")


@dataclass(frozen=True)
class Request:
    """What the owner asked for. All of it is checked before any device is touched."""

    tunnels: list[str]
    """Without the baseline."""
    duration_s: int
    installs: bool = False
    image: ImageFile | None = None


def choose_tunnels(listed: str | None) -> list[str]:
    names = list(tunnels()) if listed is None else [each.strip() for each in listed.lower().split(",")]
    if unknown := [name for name in names if name not in tunnels()]:
        raise UserError(f"There is no tunnel {unknown[0]!r}. Choose from: {', '.join(tunnels())}.")
    return [name for name in dict.fromkeys(names) if name != BASELINE]


def load_image(path: Path, *, revision: str | None, target: str | None) -> ImageFile:
    """What the file says of itself counts over what was typed."""
    if not path.is_file():
        raise UserError(f"The image {path} is not a regular file.")
    content = path.read_bytes()
    said = fwtool.read_metadata(content[-fwtool.TAIL_BYTES :])
    revision, target = said.revision or revision, said.target or target
    if not (revision and target):
        raise UserError(
            f"{path} does not give its revision and target. If you are sure that it is a sysupgrade image, "
            "give --image-revision, from the build's version.buildinfo, and --image-target."
        )
    return ImageFile(
        path=path,
        sha256=hashlib.sha256(content).hexdigest(),
        revision=revision,
        target=target,
        board_names=said.board_names,
        file_name=path.name,
    )


def check_and_print(testbed_file: Path, request: Request, *, verbose: bool) -> None:
    """Only the table goes to stdout, and it does so even if the run is cut short."""
    testbed, key = load_testbed(testbed_file)
    table = CheckTable(testbed)
    console = error_console()
    try:
        Checks(table, key, request, console, verbose=verbose).run()
    except (asyncio.CancelledError, KeyboardInterrupt):
        table.rows.append(CheckResult("All others", "failed", "Stopped before the end."))
    console.print("\nThe table to send us, with addresses, names and keys taken out:\n")
    click.echo(table)
    if failed := [row.check for row in table.rows if row.outcome == "failed"]:
        raise UserError(f"Failed: {'; '.join(failed)}.")


class _Observer(TerminalLog):
    def __init__(self, console: Console, *, verbose: bool, add: Callable[[CheckResult], None]) -> None:
        super().__init__(console, verbose=verbose)
        self.under_way: Case | None = None
        self._add = add

    async def progressed(self, progress: Progress) -> None:
        self.under_way = progress.case

    def left_dirty(self, place: str, reason: str) -> None:
        self._add(CheckResult("Clean-up", "failed", reason))


class Checks:
    """In their order. Each adds its rows to the table, and none that fails stops the next."""

    def __init__(
        self, table: CheckTable, key: asyncssh.SSHKey, request: Request, console: Console, *, verbose: bool
    ) -> None:
        self._table = table
        self._testbed = testbed = table.testbed
        self._router = testbed.router
        self._key = key
        self._request = request
        self._console = console
        self._verbose = verbose
        self._topologies = [each for each in _TOPOLOGIES if set(places_of(each)) <= set(testbed.places)]
        self._observer = _Observer(console, verbose=verbose, add=self._add)
        self._holder = Holder()
        self._found: dict[tuple[Topology, str], CheckResult] = {}

    def run(self) -> None:
        """Raises CancelledError if it was stopped."""
        run_until_signalled(self._probe())
        if "router" not in self._table.facts:
            self._add(CheckResult("All others", "skipped", "They need the router."))
            return
        # Apart, so that a router with no room for every tunnel still gets what it takes to measure.
        tools = self._plan(self._topologies, [BASELINE])
        whole = self._plan(self._topologies[:1], [BASELINE, *self._request.tunnels])
        with self._check("Install of the tools") as answer:
            answer(*self._install(tools))
        with self._check("Install of the tunnels") as answer:
            is_same = self._lacking(whole) == self._lacking(tools)
            answer(*("skipped", "No other package is lacking.") if is_same else self._install(whole))
        run_until_signalled(self._try_out())

    async def _try_out(self) -> None:
        before = None
        with self._check("State before"):
            before = await state_at_rest(self._router, self._key)
        for topology in self._topologies:
            await self._measure(topology, [BASELINE])
        await self._measure(self._topologies[0], self._request.tunnels)
        with self._check("Router script") as answer:
            answer(*await self._run_script())
        with self._check("State") as answer:
            answer(*await self._compare(before) if before else ("skipped", "It was not read before."))
        with self._check("Health") as answer:
            answer(*await self._inspect())
        # Last, because it removes the installed packages, and the router may not come back from it.
        with self._check("Flash") as answer:
            image = self._request.image
            answer(*await self._flash(image) if image else ("skipped", "Only with --flash IMAGE."))

    @contextmanager
    def _check(self, name: str) -> Iterator[Callable[[Outcome, str], None]]:
        try:
            yield lambda outcome, detail: self._add(CheckResult(name, outcome, detail))
        except Exception as error:
            self._add(CheckResult(name, "failed", self._explain(error)))

    def _explain(self, error: Exception) -> str:
        if isinstance(error, UserError):
            return str(error)
        # A router that we have never seen is where our own faults show, and its owner should still get a table.
        self._console.print_exception()
        return f"A fault in tunnelbench: {error!r}"

    def _add(self, row: CheckResult) -> None:
        self._table.rows.append(row)
        self._console.print(plain(f"{row.check}: {row.outcome}. {row.detail}", "bold"))

    def _plan(self, topologies: list[Topology], tunnels: list[str]) -> Plan:
        return Plan.model_validate(
            {
                "name": "acceptance",
                "topology": topologies,
                "tunnels": tunnels,
                "traffic": {"kind": "tcp", "direction": "upload"},
                "repeats": 1,
                "duration_s": self._request.duration_s,
                "warmup_s": 1,
            }
        )

    async def _probe(self) -> None:
        for place, access in self._testbed.places.items():
            with self._check(f"Probe of the {place}") as answer:
                self._table.facts[place] = facts = await probe_access(access, self._key, Observer())
                answer("ok", f"{facts.firmware}, kernel {facts.firmware.kernel}")

    def _install(self, plan: Plan) -> tuple[Outcome, str]:
        if not (lacked := self._lacking(plan)):
            return "skipped", "No package is lacking."
        if not self._request.installs:
            return "skipped", f"--install would install, {lacked}."
        places, facts = self._testbed.places, self._table.facts
        try:
            offer_packages(plan, places, facts, self._key, self._console, install=True, verbose=self._verbose)
        except UserError as error:
            # That is how it passes a signal on.
            if isinstance(error.__context__, asyncio.CancelledError):
                raise error.__context__ from None
            raise
        run_until_signalled(self._probe_again())
        if lacks := self._lacking(plan):
            return "warning", f"Asked for, {lacked}. Not seen afterwards, {lacks}. A module may be built in."
        return "ok", f"Installed, {lacked}."

    def _lacking(self, plan: Plan) -> str:
        facts = self._table.facts
        return "; ".join(
            f"on the {place}: {' '.join(packages_for(needs, facts[place]))}"
            for place, needs in installable(plan, facts).items()
        )

    async def _probe_again(self) -> None:
        for place in self._table.facts:
            self._table.facts[place] = await probe_access(self._testbed.places[place], self._key, Observer())

    async def _measure(self, topology: Topology, tunnels: list[str]) -> None:
        """A fault that ends a run is put down to the tunnel that was under way, and the rest get a new run."""
        # A device that this topology does not use must not be able to fail it.
        unused = [place for place in self._testbed.places if place not in places_of(topology)]
        testbed = self._testbed.model_copy(update=dict.fromkeys(unused))
        while left := [name for name in tunnels if (topology, name) not in self._found]:
            plan = self._plan([topology], left)
            observer, fault = _Observer(self._console, verbose=self._verbose, add=self._add), None
            try:
                await run_plan(plan, testbed, self._key, observer, self._holder, run_id=uuid4())
            except Exception as error:
                fault = self._explain(error)
            finally:
                for case in plan.cases:
                    if result := observer.results.get(case.number):
                        self._record(case, *judge_result(result))
                    elif fault and observer.under_way in (None, case):
                        self._record(case, "failed", fault)
            if fault and observer.under_way and observer.under_way.number in observer.results:
                self._add(CheckResult(f"After {observer.under_way.tunnel}, {topology}", "failed", fault))

    def _record(self, case: Case, outcome: Outcome, detail: str) -> None:
        name = "No tunnel" if case.tunnel == BASELINE else f"Tunnel {case.tunnel}"
        self._found[case.topology, case.tunnel] = row = CheckResult(
            f"{name}, {case.topology}", outcome, detail
        )
        # Or a testbed on which nothing can be measured would pass.
        is_vital = (case.topology, case.tunnel) == (self._topologies[0], BASELINE)
        self._add(replace(row, outcome="failed") if is_vital and outcome == "unsupported" else row)

    async def _run_script(self) -> tuple[Outcome, str]:
        # The script makes the same two namespaces.
        if (loopback := self._found["loopback", BASELINE]).outcome == "unsupported":
            return "unsupported", loopback.detail
        names = [
            name
            for (topology, name), row in self._found.items()
            if topology == self._topologies[0]
            and row.outcome != "unsupported"
            and tunnels()[name].in_router_script
        ]
        printed = await run_router_script(
            self._router,
            self._key,
            self._observer,
            self._holder,
            tunnels=names or [BASELINE],
            duration_s=self._request.duration_s,
        )
        return judge_script(printed, names)

    async def _compare(self, before: list[list[str]]) -> tuple[Outcome, str]:
        found = await lasting_differences(self._router, self._key, before)
        if not found:
            return "ok", f"As before, in {len(before[-1])} lines."
        self._console.print(plain("\n".join(map(str, found)), "red"))
        return "failed", f"Changed: {', '.join(dict.fromkeys(each.summary for each in found))}."

    async def _inspect(self) -> tuple[Outcome, str]:
        testbed = self._testbed
        ports = [
            ExpectedPort(
                address,
                (f"the {peer}",),
                is_wifi=peer == "client" and bool(testbed.client and testbed.client.wifi),
                speed_bps=testbed.link_speed_bps,
            )
            for address, peer in ((self._router.lan_address, "client"), (self._router.wan_address, "server"))
            if address and peer in testbed.places
        ]
        seen = await inspect(self._router, self._key)
        findings = judge_device(seen, Expectation(ports, is_router=True, owner=self._holder.owner))
        shown = [each for each in findings if each.outcome != "ok"] or findings
        return worst(findings), " ".join(f"{each.subject}: {each.text}" for each in shown)

    async def _flash(self, image: ImageFile) -> tuple[Outcome, str]:
        async def save_backup(departure: Departure) -> None:
            path = _save(departure.backup)
            self._console.print(plain(f"Saved the router's settings as {path}. It holds passwords and keys."))

        router = await with_all_host_keys(self._router, self._key)
        facts = await flash(
            router, self._key, self._observer, self._holder, image, before_writing=save_backup
        )
        return "ok", f"It is back with {facts.firmware}, {facts.firmware.revision}."


def _save(backup: bytes) -> Path:
    path = Path(f"router-backup-{datetime.now(UTC):%Y%m%d-%H%M%S}.tar.gz")
    try:
        path.touch(0o600, exist_ok=False)
        path.write_bytes(backup)
    except OSError as error:
        raise UserError(
            f"The router was not flashed, since its settings cannot be saved in this folder: {error.strerror}."
        ) from None
    return path


def judge_result(result: Result) -> tuple[Outcome, str]:
    if result.status != "ok":
        return "unsupported" if result.status == "unsupported" else "failed", result.message or ""
    figure, _ = figure_of(result)
    if result.path_verified:
        return "ok", f"{figure}, path proven"
    # Hardware offloading hides plain traffic from a router's counters. Nothing may hide a tunnel's.
    return "warning" if result.tunnel == BASELINE else "failed", f"{figure}, path not proven"


def judge_script(printed: str, tunnels: list[str]) -> tuple[Outcome, str]:
    """Reads it as the site would."""
    data = printed.encode()
    if not is_transcript(data):
        return "failed", f"It gave no results: {printed[-300:]}"
    read = interpret_transcript(Upload(data, datetime.now(UTC), uuid4()), {})
    proven = [each.tunnel for each in (read.report.results if read.report else []) if each.path_verified]
    if missing := [name for name in tunnels if name not in proven]:
        return "failed", " ".join([f"No figure for {', '.join(missing)}.", *read.notes])
    return "ok", f"Figures with a proven path for {', '.join(proven)}."
