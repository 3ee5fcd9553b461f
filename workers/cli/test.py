import os
from concurrent.futures import ThreadPoolExecutor

import click

from backend.bench.errors import UserError
from backend.common.installation import paths
from workers.ops.launcher import packages, roles, suite
from workers.ops.launcher.isolation import isolate
from workers.ops.launcher.terminal import say


@click.command(context_settings={"ignore_unknown_options": True})
@click.option("--quick", is_flag=True, help="Leave out slow tests, the virtual lab and the bundle check.")
@click.option("--long", is_flag=True, help="Add the longest tests.")
@click.argument("pytest_arguments", nargs=-1, type=click.UNPROCESSED)
def test(quick: bool, long: bool, pytest_arguments: tuple[str, ...]) -> None:
    """Run the static checks and the test suite.

    Further arguments go to pytest, with paths relative to the checkout, and skip the static checks.
    """
    if quick and long:
        raise click.UsageError("Choose either --quick or --long.")
    if not (paths.ROOT / "tests" / "conftest.py").exists():
        raise UserError("The tests are not part of this installation. Run `./run test` in a checkout.")

    needed = packages.missing_for_tests()
    if not quick:
        needed += packages.missing_for_lab()
    if not quick and not pytest_arguments:
        needed += packages.missing(packages.FOR_BUNDLE_CHECK)
    packages.install(needed)

    # Each of the two keeps one core busy, on a fresh machine for minutes.
    with ThreadPoolExecutor() as background:
        checked = None
        if not pytest_arguments:
            checked = background.submit(suite.run_checks, suite.static_checks(bundle=not quick))
        if not quick:
            _build_lab_image()
    if checked:
        checked.result()

    if not pytest_arguments:
        suite.run_tests(quick=quick, long=long)
        return
    markers = "not slow and not lab and not long" if quick else "" if long else "not long"
    command = roles.python_module("pytest", "-m", markers, *pytest_arguments)
    say("== pytest")
    isolate()
    os.chdir(paths.ROOT)
    os.execv(command[0], command)


def _build_lab_image() -> None:
    """Now, because building needs the network and the tests have none."""
    from workers.virtual_lab import dco
    from workers.virtual_lab.image import each_step_once, ensure_image

    progress = each_step_once(lambda step: say(f"Virtual lab image: {step}"))
    packages.install(dco.missing_packages())
    image = ensure_image(progress)
    try:
        dco.ensure_module(image, progress)
    except UserError as error:
        say(f"{error}\nThe tests of DCO will fail, and the others run.")
