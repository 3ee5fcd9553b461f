"""The commands that work on devices with no site: `testbed`, `measure` and `acceptance`.

Each imports its work late, since that takes asyncssh, which --help can do without.
"""

import os
from pathlib import Path
from typing import Any

import click

_LOGIN = "[USER@]HOST[:PORT][/NAMESPACE]"
_FILE: dict[str, Any] = {"type": click.Path(path_type=Path), "metavar": "FILE"}
_verbose = click.option("--verbose", is_flag=True, help="Show every command that runs on a device.")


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
@click.option("--key-file", help="The private SSH key.", **_FILE)
@click.option(
    "--trust",
    "trusted",
    multiple=True,
    metavar="FINGERPRINT",
    help="Accept the host key with this SHA256 fingerprint without asking. Can be repeated.",
)
@click.option(
    "--subnet",
    "subnets",
    multiple=True,
    metavar="NETWORK",
    help="Test on this subnet, where two hosts share several. Can be repeated.",
)
@click.option("-o", "--output", default="testbed.yaml", show_default=True, help="The file to write.", **_FILE)
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
def testbed(router: str, server: str | None, client: str | None, target: str | None, **options: Any) -> None:
    """Probe the hosts over SSH, and write the testbed file that `measure` takes.

    Every host is written as --router is. Where the key is missing, it offers to install it, and asks
    once for the password. It also offers the packages that the plan it suggests lacks. Nothing else on
    the hosts is changed.
    """
    from workers.standalone.testbed import probe_and_write

    probe_and_write({"router": router, "server": server, "client": client, "target": target}, **options)


@click.command()
@click.argument("plan")
@click.option("--testbed", help="A testbed file.", **_FILE)
@click.option("--virtual", is_flag=True, help="Boot the virtual lab, and measure there.")
@click.option(
    "--router-image",
    help="With --virtual: boot the router from a copy of this x86-64 combined image of OpenWrt, and install "
    "what the plan lacks from its feeds.",
    **_FILE,
)
@click.option(
    "--repeats", type=int, metavar="N", help="This many trials of each case, whatever the plan says."
)
@click.option("--duration-s", type=int, metavar="N", help="Seconds in a trial, whatever the plan says.")
@click.option("--warmup-s", type=int, metavar="N", help="Seconds of warm-up, whatever the plan says.")
@click.option(
    "--install",
    is_flag=True,
    help="Install the packages that the plan lacks, without asking. This writes to flash, and is not undone.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the report instead of a table.")
@click.option(
    "--output",
    type=click.Path(path_type=Path, dir_okay=False, writable=True),
    metavar="FILE",
    help="Save the report, for `submit`. In a terminal, it is otherwise saved as report-TIME.json.",
)
@_verbose
def measure(plan: str, testbed: Path | None, virtual: bool, output: Path | None, **options: Any) -> None:
    """Run a preset or a plan file, with no server or database.

    Exits 0 if the plan ran to its end and some case gave a figure.
    """
    if virtual == (testbed is not None):
        raise click.UsageError("Give either --testbed FILE or --virtual.")
    if options["router_image"] and not virtual:
        raise click.UsageError("--router-image is for the virtual lab. Give it with --virtual.")
    if output and not os.access(output if output.exists() else output.parent, os.W_OK):
        raise click.UsageError(f"Cannot write {output}. Check that its folder exists, and is yours.")
    from workers.standalone.files import load_plan, with_changes
    from workers.standalone.measure import measure_and_print

    changes = {name: options.pop(name) for name in ("repeats", "duration_s", "warmup_s")}
    # The copy of the image is thrown away, so there is nothing to ask about.
    options["install"] |= bool(options["router_image"])
    measure_and_print(with_changes(load_plan(plan), changes), testbed, output=output, **options)


@click.command()
@click.option("--testbed", required=True, help="A testbed file.", **_FILE)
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
@_verbose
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
    from workers.standalone.acceptance.checks import Request, check_and_print, choose_tunnels, load_image

    request = Request(
        tunnels=choose_tunnels(tunnels),
        duration_s=duration_s,
        installs=install,
        image=load_image(flash, revision=image_revision, target=image_target) if flash else None,
    )
    check_and_print(testbed, request, verbose=verbose)
