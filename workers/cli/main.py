"""The `tunnelbench` command."""

import sys
from importlib import import_module
from typing import Any

import click

from backend.bench.errors import UserError
from backend.common.version import VERSION

# Each is the function of that name in the module beside it, which is imported only when it is wanted.
COMMANDS = {
    "up": "site",
    "demo": "site",
    "measure": "standalone",
    "testbed": "standalone",
    "acceptance": "standalone",
    "submit": "submit",
    "parse": "parse",
    "effects": "effects",
    "detect": "detect",
    "manage": "site",
    "backup": "site",
    "restore": "site",
    "test": "test",
    "prepare": "site",
    "serve": "site",
    "doctor": "doctor",
}
# The others read none of an installation's variables, or, as `doctor` does, report on them all.
CHECK_VARIABLES = ("up", "manage", "backup", "restore", "test", "prepare", "serve")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"workers.cli.{COMMANDS[cmd_name]}"), cmd_name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or (args[0].startswith("-") and args[0] not in (*ctx.help_option_names, "--version")):
            args = ["up", *args]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            from backend.bench.messages import harmless  # slow to import

            raise click.ClickException(harmless(str(error), sys.maxsize)) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, message="tunnelbench %(version)s")
@click.pass_context
def main(context: click.Context) -> None:
    """Benchmark tunnels and VPNs on routers. With no command, `up` is meant."""
    if context.invoked_subcommand in CHECK_VARIABLES:
        from backend.common.installation import variables  # slow to import

        variables.chosen()
