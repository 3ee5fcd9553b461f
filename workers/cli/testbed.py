from pathlib import Path

import click

_LOGIN = "[USER@]HOST[:PORT][/NAMESPACE]"


@click.command()
@click.option("--router", required=True, metavar=_LOGIN, help="The router under test.")
@click.option("--server", metavar="HOST", help="The tunnel's other end. Without one: a loopback testbed.")
@click.option("--client", metavar="HOST", help="The computer on the router's LAN.")
@click.option("--target", metavar="HOST", help="The computer behind the server.")
@click.option(
    "--jump",
    metavar="HOST",
    help="Reach the router through this host. `client` is the client, for a router that takes SSH only on its LAN.",
)
@click.option(
    "--install-key", is_flag=True, help="Install the key where it is missing, without asking first."
)
@click.option(
    "--install",
    is_flag=True,
    help="Install the packages that the suggested plan lacks, without asking. This writes to flash, and is not undone.",
)
@click.option("--key-file", type=click.Path(path_type=Path), metavar="FILE", help="The private SSH key.")
@click.option(
    "--trust",
    multiple=True,
    metavar="FINGERPRINT",
    help="Accept the host key with this SHA256 fingerprint without asking. Can be repeated.",
)
@click.option(
    "--subnet",
    multiple=True,
    metavar="NETWORK",
    help="Test on this subnet, where two hosts share several. Can be repeated.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    default="testbed.yaml",
    show_default=True,
    metavar="FILE",
    help="The file to write.",
)
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
def testbed(
    jump: str | None,
    install_key: bool,
    install: bool,
    key_file: Path | None,
    trust: tuple[str, ...],
    subnet: tuple[str, ...],
    output: Path,
    force: bool,
    **hosts: str | None,
) -> None:
    """Probe the hosts over SSH, and write the testbed file that `measure` takes.

    Every host is written as --router is. Where the key is missing, it offers to install it, and asks
    once for the password. It also offers the packages that the plan it suggests lacks. Nothing else on
    the hosts is changed.
    """
    # This imports asyncssh, which --help can do without.
    from workers.standalone.testbed import probe_and_write

    probe_and_write(
        hosts,
        key_file,
        jump=jump,
        install_key=install_key,
        install=install,
        trusted=trust,
        subnets=subnet,
        output=output,
        force=force,
    )
