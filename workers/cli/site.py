"""The commands that run a site, or a part of it, and that back it up.

What takes Django is imported late, since --help can do without it.
"""

import os
import resource
import signal
from pathlib import Path
from typing import IO

import click

from backend.bench.errors import UserError
from workers.ops.demo import launcher as demo_launcher
from workers.ops.launcher import packages, roles
from workers.ops.launcher import up as launcher
from workers.virtual_lab.router_image import check_router_image

MOST_OPEN_FILES = 8192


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
    launcher.run(port=port, lab=not no_lab, router_image=router_image)


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8001, show_default=True, help="0 picks a free port."
)
def demo(port: int) -> None:
    """Watch a slow build being found, confirmed, bisected and fixed, with no hardware.

    It starts a site of its own on 127.0.0.1, with the virtual lab and a local download server. Its data is in
    `demo` in the cache folder, which each start empties. Ctrl-C stops everything.
    """
    packages.install(packages.missing_for_storage({}) + packages.missing_for_lab())
    demo_launcher.run(port)


@click.command()
def prepare() -> None:
    """Migrate, load the published results and create the first operator, ahead of `serve`."""
    from workers.ops.launcher import management

    roles.require_storage_urls()
    management.prepare()


@click.command()
@click.argument("role", type=click.Choice(roles.ROLES))
@click.option("--bind", default="127.0.0.1:8000", show_default=True, help="Where `web` listens.")
@click.option(
    "--address",
    default="127.0.0.1",
    show_default=True,
    help="Where the guests of `lab` take SSH: an address or name of this machine that `jobs` can reach.",
)
def serve(role: str, bind: str, address: str) -> None:
    """Run one of the site's processes, for Compose or systemd.

    TUNNELBENCH_DATABASE_URL and TUNNELBENCH_REDIS_URL must be set. `jobs` serves the site that
    TUNNELBENCH_LAB_SITE names, and runs TUNNELBENCH_WORKER_SLOTS jobs at once. `lab` is the virtual lab.
    """
    roles.require_storage_urls()
    command = roles.command(role, bind=bind, lab_address=address)
    if role == "jobs":
        from workers.ops.launcher import management

        management.require_fit_worker()
        # Slots that are threads share one limit, and each opens about seven files.
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, MOST_OPEN_FILES), most_files))
    os.execve(command[0], command, os.environ | roles.environment())


@click.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def manage(arguments: tuple[str, ...]) -> None:
    """Run one of Django's commands, such as `changepassword operator`.

    It works whether or not the site is up. `manage help` lists the commands.
    """
    from workers.ops.launcher import management

    management.manage(arguments)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, readable=False))
def backup(file: str) -> None:
    """Write the database, the kept images and all keys to FILE, or with - to stdout.

    It works whether or not the site is up. The file opens every device of the lab, so keep it private.
    """
    from workers.ops.backups.backup import back_up

    # So that a time limit leaves no half-written file.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        back_up(file)
    except OSError as error:
        raise UserError(f"The backup to {file} failed: {error}") from None


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option(
    "--replace", is_flag=True, help="Replace an installation that has a database, and back it up first."
)
def restore(file: IO[bytes], replace: bool) -> None:
    """Restore the backup in FILE, or with - from stdin. The site must be stopped.

    The whole backup is checked first. Afterwards, real devices are in maintenance until an operator ends it.
    """
    from workers.ops.backups.restore import restore_from

    if file.isatty():
        raise UserError("A backup cannot come from a terminal. Redirect it; with Docker Compose, add -T.")
    restore_from(file, "The input" if file.name == "<stdin>" else file.name, replace=replace)
