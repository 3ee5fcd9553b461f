import click

from workers.ops.launcher import roles


@click.command()
def prepare() -> None:
    """Migrate, load the published results and create the first operator, ahead of `serve`."""
    from workers.ops.launcher import management  # imports Django, which --help can do without

    roles.require_storage_urls()
    management.prepare()
