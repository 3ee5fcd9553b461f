from pathlib import Path

import click


@click.command()
@click.option(
    "--testbed", type=click.Path(path_type=Path), required=True, metavar="FILE", help="A testbed file."
)
@click.option(
    "--install",
    is_flag=True,
    help="Install what the tunnels lack. This writes to the router's flash, and is not undone.",
)
@click.option("--tunnels", metavar="A,B", help="Try only these tunnels, and the baseline.")
@click.option(
    "--duration-s",
    type=click.IntRange(1, 60),
    default=3,
    show_default=True,
    metavar="N",
    help="Seconds in a trial.",
)
@click.option(
    "--flash",
    type=click.Path(path_type=Path, exists=True, dir_okay=False),
    metavar="IMAGE",
    help="At the end, replace the router's firmware with this sysupgrade image. Its settings are kept.",
)
@click.option("--image-revision", metavar="TEXT", help="The image's revision, if its file does not give it.")
@click.option("--image-target", metavar="TEXT", help="Its target, such as x86/64, if it does not give that.")
@click.option("--verbose", is_flag=True, help="Show every command that runs on a device.")
def acceptance(
    testbed: Path,
    install: bool,
    tunnels: str | None,
    duration_s: int,
    flash: Path | None,
    image_revision: str | None,
    image_target: str | None,
    verbose: bool,
) -> None:
    """Test that tunnelbench works on your router, and print a table to send us.

    Exits 0 if no check failed. A tunnel that the router cannot have is no failure.
    """
    if not flash and (image_revision or image_target):
        raise click.UsageError("--image-revision and --image-target describe the image of --flash.")
    # These import asyncssh, which --help can do without.
    from workers.standalone.acceptance import check_and_print
    from workers.standalone.acceptance.request import Request, choose_tunnels, load_image

    request = Request(
        tunnels=choose_tunnels(tunnels),
        duration_s=duration_s,
        installs=install,
        image=load_image(flash, revision=image_revision, target=image_target) if flash else None,
    )
    check_and_print(testbed, request, verbose=verbose)
