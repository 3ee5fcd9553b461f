"""The virtual lab for one `measure --virtual`, with its progress in the terminal."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import asyncssh
from rich.console import Console

from backend.bench.devices.testbeds import Testbed
from backend.bench.plans import Plan
from workers.ops.launcher import packages
from workers.standalone.display import plain
from workers.virtual_lab import dco
from workers.virtual_lab.guests import VirtualLab
from workers.virtual_lab.image import each_step_once, ensure_image, missing_packages
from workers.virtual_lab.router_image import check_router_image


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
