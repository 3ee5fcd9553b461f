import click


@click.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def manage(arguments: tuple[str, ...]) -> None:
    """Run one of Django's commands, such as `changepassword operator`.

    It works whether or not the site is up. `manage help` lists the commands.
    """
    from workers.ops.launcher import management  # imports Django, which --help can do without

    management.manage(arguments)
