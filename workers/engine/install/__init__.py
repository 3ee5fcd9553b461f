"""Installs the packages that tunnels need. Unlike everything else that the engine does, this is not undone."""

import re
from contextlib import AsyncExitStack

import asyncssh

from backend.bench.devices.facts import Facts, PackageManager
from backend.bench.devices.testbeds import Access
from backend.bench.errors import UserError
from backend.bench.needs import packages_for
from backend.bench.tunnels import all_needs
from workers.engine import shell
from workers.engine.install.apk import Apk
from workers.engine.install.apt import Apt
from workers.engine.install.manager import Manager, Package, complaint
from workers.engine.install.opkg import Opkg
from workers.engine.install.relay import relayed
from workers.engine.lease import Holder, held_alone
from workers.engine.observer import Observer

INSTALL_TIMEOUT_S = 30 * 60
_MANAGERS: dict[PackageManager, type[Manager]] = {"opkg": Opkg, "apk": Apk, "apt": Apt}


async def install_packages(
    access: Access,
    key: asyncssh.SSHKey,
    observer: Observer,
    holder: Holder,
    *,
    packages: list[str],
    relay_feeds: list[str],
    relay_files: dict[str, bytes] | None = None,
) -> None:
    """With no `relay_feeds`, the device downloads by itself. A cancellation waits for the package manager.

    `relay_files`, by address, are relayed instead of upstream's, and gain those that are fetched.
    """
    # A namespace shares its host's programs, and only the host reaches the feeds.
    host = access.model_copy(update={"namespace": None})
    async with held_alone(host, key, observer, holder) as device, AsyncExitStack() as stack:
        name, facts = device.name, device.facts
        if not facts.package_manager:
            raise UserError(
                f"{name} has none of opkg, apk and apt. Install what it lacks by hand, or flash an image that has it."
            )
        _check_packages(name, facts, packages)
        relay = None
        if relay_feeds:
            _check_relay(name, facts, relay_feeds)
            relay = await stack.enter_async_context(relayed(device, relay_feeds, relay_files))
        manager = _MANAGERS[facts.package_manager](device, relay)
        asked = list(dict.fromkeys(packages))
        plan = await manager.plan(asked)
        if plan:
            await _install(manager, asked, plan)
        else:
            device.note(f"{name} already has {', '.join(asked)}. Nothing was changed.")


def _check_packages(name: str, facts: Facts, packages: list[str]) -> None:
    allowed = packages_for(all_needs(), facts)
    if not allowed:
        raise UserError(
            f"No package names are known for {facts.firmware.distribution}, which {name} runs. "
            "Install what it lacks by hand."
        )
    if not packages:
        raise UserError(f"No package was chosen. Choose from: {', '.join(allowed)}.")
    if others := [package for package in packages if package not in allowed]:
        raise UserError(
            f"No benchmark needs {', '.join(others)[:200]} on {name}. Choose from: {', '.join(allowed)}."
        )


def _check_relay(name: str, facts: Facts, feeds: list[str]) -> None:
    if facts.package_manager == "apt":
        raise UserError(
            f"Feeds are relayed only for opkg and apk. {name} uses apt, so it needs its own access to its "
            "mirror. Give it that, and install with no feed ticked."
        )
    if others := [feed for feed in feeds if feed not in facts.feeds]:
        raise UserError(
            f"{others[0][:200]} is not among the feeds of {name}. Probe it again, and tick feeds that it has now."
        )


async def _install(manager: Manager, asked: list[str], plan: list[Package]) -> None:
    listed = ", ".join(f"{package.name} {package.version}" for package in plan)
    manager.device.note(f"Installing {listed}.")
    install = shell.line(manager.install_command(asked))
    script = (
        shell.assign(packages=" ".join(package.name for package in plan))
        + shell.script(manager.services_script)
        + f"install_without_services {install}"
    )
    output = await manager.run_job(script, shown=install, timeout_s=INSTALL_TIMEOUT_S)
    if output.status and not re.search(manager.unpacking_pattern, output.text, re.M):
        raise manager.explain(output)
    services = re.findall(r"^@@service (off|stuck) (\S+)$", output.stdout, re.M)
    if off := [service for state, service in services if state == "off"]:
        manager.device.note(f"Left stopped and disabled: {', '.join(off)}.")
    faults = []
    if output.status:
        faults.append(
            f"The install on {manager.name} failed: {complaint(output)}\nSome packages may have been installed. "
            "Put the cause right, and install again."
        )
    if stuck := [service for state, service in services if state == "stuck"]:
        faults.append(
            f"The install brought services that could not be stopped and disabled: {', '.join(stuck)}. "
            f"Do that by hand on {manager.name}, as they may listen on its ports."
        )
    if faults:
        raise UserError("\n".join(faults))
    manager.device.note(f"Installed {listed}.")
