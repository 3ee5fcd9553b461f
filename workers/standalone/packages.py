"""Offers to install the packages that a plan lacks, for `measure` and `testbed`."""

import asyncio
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field

import asyncssh
import click
from rich.console import Console

from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Access, Place
from backend.bench.errors import UserError
from backend.bench.measure.requirements import installable
from backend.bench.needs import packages_for
from backend.bench.plans import Plan
from workers.engine.install import install_packages
from workers.engine.install.manager import DownloadFailed, NotInFeeds
from workers.engine.lease import Holder
from workers.standalone.terminal import TerminalLog, plain, run_until_signalled


@dataclass
class _Host:
    """Namespaces share their host's programs, so one install serves them all."""

    access: Access
    facts: Facts
    places: list[Place] = field(default_factory=list)
    packages: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        return " and ".join(f"the {place}" for place in self.places)

    @property
    def feeds(self) -> list[str]:
        return [] if self.facts.package_manager == "apt" else self.facts.feeds


def offer_packages(
    plan: Plan,
    accesses: Mapping[Place, Access],
    facts: Mapping[Place, Facts],
    key: asyncssh.SSHKey,
    console: Console,
    *,
    install: bool,
    verbose: bool = False,
) -> None:
    """With `install`, asks nothing. After an install, `facts` are out of date."""
    hosts = _hosts(plan, accesses, facts)
    if hosts and not install and not sys.stdin.isatty():
        lines = [_lack(plan, host) for host in hosts]
        advice = (
            "To install them, add --install. That writes to the devices' flash or disk, and is not undone."
        )
        console.print(plain("\n".join([*lines, advice]), "yellow"))
        return
    # Every question comes first, so that nobody has to sit through one install to be asked about the next.
    agreed = [host for host in hosts if _agrees(plan, host, console, install=install)]
    try:
        for host in agreed:
            _install(host, key, console, verbose=verbose)
    except asyncio.CancelledError:
        raise UserError("Stopped. The packages that were installed by then stay.") from None


def _hosts(plan: Plan, accesses: Mapping[Place, Access], facts: Mapping[Place, Facts]) -> list[_Host]:
    hosts: dict[object, _Host] = {}
    for place, needs in installable(plan, facts).items():
        access = accesses[place].model_copy(update={"name": f"the {place}"})
        host = hosts.setdefault((access.address, access.port, access.jump), _Host(access, facts[place]))
        host.places.append(place)
        host.packages.update(packages_for(needs, facts[place]))
    return list(hosts.values())


def _lack(plan: Plan, host: _Host) -> str:
    return f"The plan {plan.name} needs these packages on {host.name}: {' '.join(sorted(host.packages))}"


def _agrees(plan: Plan, host: _Host, console: Console, *, install: bool) -> bool:
    lines = [
        _lack(plan, host),
        f"Installing them writes to its {'flash' if host.facts.openwrt else 'disk'}, and is not undone.",
    ]
    if host.feeds:
        lines.append("If it cannot download by itself, this computer fetches for it from its feeds:")
        lines += [f"  {feed}" for feed in host.feeds]
    console.print(plain("\n".join(lines)))
    return install or click.confirm(f"Install them on {host.name}?", default=False, err=True)


def _install(host: _Host, key: asyncssh.SSHKey, console: Console, *, verbose: bool) -> None:
    log = TerminalLog(console, verbose=verbose)
    packages, relayed = sorted(host.packages), list[str]()
    while packages:
        try:
            with console.status(f"Installing on {host.name}"):
                run_until_signalled(
                    install_packages(host.access, key, log, Holder(), packages=packages, relay_feeds=relayed)
                )
            return
        except DownloadFailed:
            if relayed or not host.feeds:
                raise
            console.print(plain(f"{host.name.capitalize()} cannot download by itself."))
            relayed = host.feeds
        except NotInFeeds as error:
            # One tunnel without a package should not cost the plan all the others.
            if not (absent := [name for name in packages if name in error.names]):
                raise
            console.print(
                plain(f"Left out, as no feed of {host.name} has them: {' '.join(absent)}", "yellow")
            )
            packages = [name for name in packages if name not in absent]
