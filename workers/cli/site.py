"""`tunnelbench prepare`, `serve` and `manage`: the parts of a site, one at a time."""

import os
import resource

import click

from workers.ops.launcher import roles

MOST_OPEN_FILES = 8192


@click.command()
def prepare() -> None:
    """Migrate, load the published results and create the first operator, ahead of `serve`."""
    from workers.ops.launcher import management  # imports Django, which --help can do without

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
        from workers.ops.launcher import management  # imports Django, which --help can do without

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
    from workers.ops.launcher import management  # imports Django, which --help can do without

    management.manage(arguments)
