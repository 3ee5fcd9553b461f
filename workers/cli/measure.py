import os
from pathlib import Path

import click


@click.command()
@click.argument("plan")
@click.option("--testbed", type=click.Path(path_type=Path), metavar="FILE", help="A testbed file.")
@click.option("--virtual", is_flag=True, help="Boot the virtual lab, and measure there.")
@click.option(
    "--router-image",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="With --virtual: boot the router from a copy of this x86-64 combined image of OpenWrt, and install "
    "what the plan lacks from its feeds.",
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
@click.option("--verbose", is_flag=True, help="Show every command that runs on a device.")
def measure(
    plan: str,
    testbed: Path | None,
    virtual: bool,
    router_image: Path | None,
    install: bool,
    as_json: bool,
    output: Path | None,
    verbose: bool,
    **changes: int | None,
) -> None:
    """Run a preset or a plan file, with no server or database.

    Exits 0 if the plan ran to its end and some case gave a figure.
    """
    if virtual == (testbed is not None):
        raise click.UsageError("Give either --testbed FILE or --virtual.")
    if router_image and not virtual:
        raise click.UsageError("--router-image is for the virtual lab. Give it with --virtual.")
    if output and not os.access(output if output.exists() else output.parent, os.W_OK):
        raise click.UsageError(f"Cannot write {output}. Check that its folder exists, and is yours.")
    # These import asyncssh, which --help can do without.
    from workers.standalone.files import load_plan, with_changes
    from workers.standalone.measure import measure_and_print

    measure_and_print(
        with_changes(load_plan(plan), changes),
        testbed,
        router_image=router_image,
        # The copy is thrown away, so there is nothing to ask about.
        install=install or bool(router_image),
        as_json=as_json,
        output=output,
        verbose=verbose,
    )
