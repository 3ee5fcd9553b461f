"""What `tunnelbench measure` does."""

import asyncio
import shlex
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import asyncssh
import click
from rich.console import Console

from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Place, Testbed
from backend.bench.errors import UserError
from backend.bench.measure.requirements import installable
from backend.bench.plans import Plan
from backend.bench.results.overheads import compare
from backend.bench.results.reports import Report, Result, is_usable
from workers.engine.lease import Holder
from workers.engine.run import run_plan
from workers.ops.launcher import packages
from workers.standalone.files import load_testbed
from workers.standalone.logins import offer_key_where_refused
from workers.standalone.packages import offer_packages
from workers.standalone.terminal import (
    TerminalObserver,
    error_console,
    plain,
    print_table,
    run_until_signalled,
)
from workers.virtual_lab import dco
from workers.virtual_lab.guests import VirtualLab
from workers.virtual_lab.host import missing_packages
from workers.virtual_lab.image import each_step_once, ensure_image
from workers.virtual_lab.router_image import check_router_image


class _PackagesMissing(Exception):
    def __init__(self, facts: Mapping[Place, Facts]) -> None:
        self.facts = facts


class _Observer(TerminalObserver):
    """Ends the run before its first change if packages are lacking. A plan that lacks none costs no second probe."""

    stops_for_packages = True

    async def identified(self, facts: Mapping[Place, Facts]) -> None:
        if self.stops_for_packages and installable(self._plan, facts):
            raise _PackagesMissing(facts)


def measure_and_print(
    plan: Plan,
    testbed_file: Path | None,
    *,
    router_image: Path | None,
    install: bool,
    as_json: bool,
    output: Path | None,
    verbose: bool,
) -> None:
    """With no testbed file, on the virtual lab. What was measured is printed even if the run is cut short."""
    console = error_console()
    observer = _Observer(plan, console, verbose=verbose)
    try:
        with ExitStack() as stack:
            if testbed_file:
                testbed, key = load_testbed(testbed_file)
                offer_key_where_refused(testbed, key, console)
            else:
                testbed, key = stack.enter_context(virtual_lab(plan, router_image, console))
            try:
                _run(plan, testbed, key, observer)
            except _PackagesMissing as lacking:
                offer_packages(
                    plan, testbed.places, lacking.facts, key, console, install=install, verbose=verbose
                )
                observer.stops_for_packages = False
                _run(plan, testbed, key, observer)
    except asyncio.CancelledError:
        raise UserError("Stopped before the plan's end.") from None
    finally:
        if observer.results:
            _print(plan, observer.results, console, as_json=as_json, output=output)
    if not any(map(is_usable, observer.results.values())):
        raise UserError("No case gave a figure.")


def _run(plan: Plan, testbed: Testbed, key: asyncssh.SSHKey, observer: TerminalObserver) -> None:
    with observer.bar:
        run_until_signalled(run_plan(plan, testbed, key, observer, Holder(), run_id=uuid4()))


def _print(
    plan: Plan, results: dict[int, Result], console: Console, *, as_json: bool, output: Path | None
) -> None:
    report = Report(
        created_at=datetime.now(UTC), plan=plan, results=[results[each] for each in sorted(results)]
    )
    if as_json:
        click.echo(report.model_dump_json(indent=2))
    else:
        print_table(
            compare(plan, results, {number: len(result.trials) for number, result in results.items()})
        )
    # Whoever sees the figures and then wants to share them should not have to measure again.
    if output is None and sys.stdout.isatty():
        output = Path(f"report-{report.created_at:%Y%m%d-%H%M%S}.json")
    if output:
        _save(report, output, console)


def _save(report: Report, path: Path, console: Console) -> None:
    try:
        path.write_text(report.model_dump_json(indent=2), encoding="utf-8")
    except OSError as error:
        raise UserError(f"Cannot save the report as {path}: {error.strerror}.") from None
    console.print(
        plain(f"Saved the report. To share it: tunnelbench submit {shlex.quote(str(path))} --site URL")
    )


@contextmanager
def virtual_lab(
    plan: Plan, router_image: Path | None, console: Console
) -> Iterator[tuple[Testbed, asyncssh.SSHKey]]:
    if router_image:
        check_router_image(router_image)
    packages.install(missing_packages())
    progress = each_step_once(lambda step: console.print(plain(f"Virtual lab: {step}")))
    image, dco_module = ensure_image(progress), None
    if any(case.options.get("dco") for case in plan.cases):
        packages.install(dco.missing_packages())
        dco_module = dco.ensure_module(image, progress)
    progress(f"Booting a copy of {router_image}" if router_image else "Booting", 1)
    key = asyncssh.generate_private_key("ssh-rsa")
    public_key = key.export_public_key().decode()
    with (
        tempfile.TemporaryDirectory(prefix="tunnelbench-lab-") as folder,
        VirtualLab(image, Path(folder), public_key, router_image=router_image, dco_module=dco_module) as lab,
    ):
        yield lab.testbed, key
