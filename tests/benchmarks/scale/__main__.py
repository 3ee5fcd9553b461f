"""`python -m tests.benchmarks.scale COUNT` fills the database that TUNNELBENCH_DATABASE_URL names."""

import os
import time

import click
import django
from django.core.management import call_command

from backend.bench.errors import UserError


@click.command()
@click.argument("count", type=click.IntRange(min=1))
def main(count):
    os.environ["DJANGO_SETTINGS_MODULE"] = "backend.config.settings"
    django.setup()
    from backend.results.aggregates.refresh import refresh_all
    from tests.benchmarks.scale import loading

    steps = {
        "checked": loading.require_own_name,
        "migrated": lambda: call_command("migrate", verbosity=0, skip_checks=True),
        "generated": lambda: loading.load(count),
        "derived": refresh_all,
        "vacuumed": loading.vacuum,
    }
    for done, step in steps.items():
        started = time.monotonic()
        try:
            step()
        except UserError as error:
            raise click.ClickException(str(error)) from None
        click.echo(f"{done} in {time.monotonic() - started:.0f} s")


main()
