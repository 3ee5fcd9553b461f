import click

from workers.ops.demo import launcher
from workers.ops.launcher import packages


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
    launcher.run(port)
