"""The dump, going out and coming in."""

import gzip
import itertools
import json
import random
import re
import subprocess
import time
import uuid
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest
from django.urls import reverse

from backend.results.aggregates.refresh import backlog
from backend.results.dump import Ending, dump_lines
from backend.results.models import Result
from tests.benchmarks.scale.databases import connected_to
from tests.benchmarks.scale.serving import serving
from tests.support.services import PATIENCE_S, wait_for

pytestmark = pytest.mark.timeout(3 * 3600)

# What "constant" is taken to mean.
LARGEST_GROWTH = 1.2
MOST_IMPORTED = 50_000
LONGEST_DERIVING_S = 300


def peak_bytes(site):
    """The most that any one web process has held, by the kernel's own record."""
    texts = [Path(f"/proc/{pid}/status").read_text() for pid in site.pids("web")]
    return max(int(re.search(r"VmHWM:\s+(\d+) kB", each)[1]) * 1024 for each in texts)


def download_dump(site):
    """Returns the number of its results."""
    with closing(HTTPConnection("127.0.0.1", site.port, timeout=PATIENCE_S)) as client:
        client.request("GET", reverse("dump"))
        lines = 0
        for line in gzip.GzipFile(fileobj=client.getresponse()):
            lines, last = lines + 1, line
    assert json.loads(last) == {"results": lines - 2}
    return lines - 2


def test_dump(copies, sizes, figures):
    peaks = []
    for size in sorted({sizes[0], sizes[-1]}):
        # New processes, whose peak no page has raised.
        with serving(copies.url(size)) as site, connected_to(copies.url(size)):
            before, started = peak_bytes(site), time.monotonic()
            count = download_dump(site)
            seconds = time.monotonic() - started
            peaks.append(peak_bytes(site))
            assert count == Result.objects.settled().count()
        figures.note(
            f"dump at {size:,}: {count:,} results in {seconds:.0f} s, "
            f"peak memory {peaks[-1] / 1e6:.1f} MB, and {before / 1e6:.1f} before it"
        )
    if len(peaks) > 1:
        growth = peaks[1] / peaks[0]
        text = f"dump, peak memory at {sizes[-1]:,} over that at {sizes[0]:,}: {growth:.2f}"
        figures.judge(text, f"constant, taken as at most {LARGEST_GROWTH}", growth <= LARGEST_GROWTH)


def write_another_sites_dump(path, count):
    """This site's first results under new ids. Ids are random, so they touch groups all over the site."""
    draw = random.Random("another site")
    with closing(dump_lines()) as lines, gzip.open(path, "wt", compresslevel=1) as file:
        file.write(next(lines))
        for entry in map(json.loads, itertools.islice(lines, count)):
            entry["result"]["id"] = str(uuid.UUID(int=draw.getrandbits(128)))
            file.write(json.dumps(entry, separators=(",", ":")) + "\n")
        file.write(Ending(results=count).model_dump_json() + "\n")


def test_import(copies, sizes, tmp_path, figures):
    url, path = copies.url(sizes[-1]), tmp_path / "dump.jsonl.gz"
    with serving(url) as site, connected_to(url):
        count = min(MOST_IMPORTED, Result.objects.settled().count())
        write_another_sites_dump(path, count)
        started = time.monotonic()
        with site.spawn("manage", "import_dump", path, stdout=subprocess.PIPE) as command:
            output = command.stdout.read()
        imported = time.monotonic()
        assert f"Stored {count} results." in output
        rate = count / (imported - started)
        text = f"import of {count:,} into {sizes[-1]:,}: {imported - started:.1f} s, {rate:,.0f} results/s"
        figures.note(text)

        with suppress(TimeoutError):
            wait_for(lambda: not backlog(), "the derived tables", LONGEST_DERIVING_S)
        outcome = f"{left:,} marks were left" if (left := backlog()) else "all was derived"
        figures.note(f"  {outcome} {time.monotonic() - imported:.0f} s after the command ended")
