import os

import click

from backend.config import paths
from workers.launcher import packages
from workers.launcher import up as launcher
from workers.launcher.installation import Installation


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free port."
)
@click.option("--no-lab", is_flag=True, help="Leave out the virtual lab.")
def up(port: int, no_lab: bool) -> None:
    """Start the site, its workers and the virtual lab.

    The site listens on 127.0.0.1 and keeps its data in TUNNELBENCH_HOME. Ctrl-C stops everything.
    """
    for_lab = [] if no_lab else packages.missing_for_lab()
    packages.install(
        packages.missing_for_storage(os.environ) + for_lab,
        otherwise="With --no-lab, those of the virtual lab are not needed." if for_lab else "",
    )
    launcher.run(Installation(paths.home()), port=port, lab=not no_lab)
