import os
from pathlib import Path

import click

from backend.common.installation import paths
from workers.ops.launcher import packages
from workers.ops.launcher import up as launcher
from workers.ops.launcher.installation import Installation
from workers.virtual_lab.router_image import check_router_image


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free port."
)
@click.option("--no-lab", is_flag=True, help="Leave out the virtual lab.")
@click.option(
    "--router-image",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Boot the virtual router from a copy of this x86-64 combined image of OpenWrt.",
)
def up(port: int, no_lab: bool, router_image: Path | None) -> None:
    """Start the site, its workers and the virtual lab.

    The site listens on 127.0.0.1 and keeps its data in TUNNELBENCH_HOME. Ctrl-C stops everything.
    """
    if router_image and no_lab:
        raise click.UsageError("--router-image is for the virtual lab, which --no-lab leaves out.")
    if router_image:
        check_router_image(router_image)
    for_lab = [] if no_lab else packages.missing_for_lab()
    packages.install(
        packages.missing_for_storage(os.environ) + for_lab,
        otherwise="With --no-lab, those of the virtual lab are not needed." if for_lab else "",
    )
    launcher.run(Installation(paths.home()), port=port, lab=not no_lab, router_image=router_image)
