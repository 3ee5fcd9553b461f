"""`python -m tests.benchmarks.scale.profiling ADDRESS` profiles a page, on TUNNELBENCH_DATABASE_URL."""

import cProfile
import os
import pstats
import statistics
import time

import click
import django
from django.db import connection
from django.test import Client, override_settings
from django.test.utils import CaptureQueriesContext

from backend.common.installation.paths import ROOT

REPEATS, QUERIES, FUNCTIONS = 3, 5, 15


def profile(address, *, sql_length=300):
    """Lines of text. The page is made in this process, with no page cache."""
    with override_settings(PAGE_CACHE_MB=0):
        client = Client(headers={"Host": "127.0.0.1", "Accept-Encoding": "gzip"})
        status = client.get(address).status_code
        wall_s, cpu_s = map(
            statistics.median, zip(*(_timed(client, address) for _ in range(REPEATS)), strict=True)
        )
        with CaptureQueriesContext(connection) as captured:
            client.get(address)
        queries = sorted(((float(each["time"]), each["sql"]) for each in captured), reverse=True)
        with cProfile.Profile() as profiler:
            client.get(address)
    return [
        f"{address}: status {status} in {wall_s * 1000:.0f} ms, {cpu_s * 1000:.0f} ms of it Python's CPU time",
        f"{len(queries)} queries in {sum(seconds for seconds, _ in queries) * 1000:.0f} ms. The slowest:",
        *(
            f"{seconds * 1000:7.0f} ms  {' '.join(sql.split())[:sql_length]}"
            for seconds, sql in queries[:QUERIES]
        ),
        *slowest_functions(profiler),
    ]


def _timed(client, address):
    wall, cpu = time.perf_counter(), time.process_time()
    client.get(address)
    return time.perf_counter() - wall, time.process_time() - cpu


def slowest_functions(profiler):
    own = [
        (seconds, calls, f"{os.path.relpath(file, ROOT)}:{line} {name}")
        for (file, line, name), (_, calls, _, seconds, _) in pstats.Stats(profiler).stats.items()
        if file.startswith(str(ROOT / "backend"))
        or (file.endswith("django/shortcuts.py") and name == "render")
    ]
    return [
        "The project's functions, with all that they call, as slowed by the profiler:",
        *(
            f"{seconds * 1000:7.0f} ms  {calls:5} calls  {place.rpartition('site-packages/')[2]}"
            for seconds, calls, place in sorted(own, reverse=True)[:FUNCTIONS]
        ),
    ]


@click.command()
@click.argument("address")
@click.option("--whole-queries", is_flag=True, help="Cut no query short, so that it can be given to EXPLAIN.")
def main(address, whole_queries):
    os.environ["DJANGO_SETTINGS_MODULE"] = "backend.config.settings"
    django.setup()
    click.echo("\n".join(profile(address, sql_length=None) if whole_queries else profile(address)))


if __name__ == "__main__":
    main()
