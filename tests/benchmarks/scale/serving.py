"""A real `tunnelbench up` on a generated database, and a visitor's timed requests to it."""

import gzip
import json
import shutil
import tempfile
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

from backend.common.installation import paths
from backend.inventory.models import Worker
from backend.results.aggregates.refresh import backlog
from tests.benchmarks.scale.databases import connected_to
from tests.support.services import PATIENCE_S, running_site, wait_for
from workers.ops.launcher import roles

# After a change of rules, a start derives everything again.
LONGEST_DERIVING_S = 3600
API_PAGE = 1000


class Answer(NamedTuple):
    seconds: float
    """From before connecting until the last byte."""
    content: bytes


@contextmanager
def serving(database_url, **variables):
    """Yields the site once its workers have nothing to do. The variables are TUNNELBENCH_ ones, in lower case."""
    env = {f"TUNNELBENCH_{name.upper()}": str(value) for name, value in variables.items()}
    with connected_to(database_url):
        Worker.objects.all().delete()
    with (
        tempfile.TemporaryDirectory(prefix="tunnelbench-benchmark-") as folder,
        running_site(_home_in(Path(folder)), env=env | {roles.DATABASE_URL: database_url}) as site,
    ):
        with connected_to(database_url):
            wait_for(Worker.objects.exclude(heard_at=None).exists, "the workers to answer")
            wait_for(lambda: not backlog(), "the derived tables", LONGEST_DERIVING_S)
        yield site


def get(site, url):
    with closing(HTTPConnection("127.0.0.1", site.port, timeout=PATIENCE_S)) as client:
        started = time.perf_counter()
        client.request("GET", url, headers={"Accept-Encoding": "gzip"})
        response = client.getresponse()
        content = response.read()
        seconds = time.perf_counter() - started
    if response.getheader("Content-Encoding") == "gzip":
        content = gzip.decompress(content)
    assert response.status == 200, f"{url} answered {response.status}: {content[:300]}"
    return Answer(seconds, content)


def ranked(site, **parameters):
    """Every item of a leaderboard, through the API."""
    items = []
    while True:
        query = urlencode(parameters | {"limit": API_PAGE, "offset": len(items)})
        page = json.loads(get(site, f"/api/v1/leaderboard?{query}").content)
        items += page["items"]
        if not page["items"] or len(items) >= page["count"]:
            return items


def _home_in(folder):
    """With this run's keys, so that each site on a database can read the lab's key that the first one made."""
    shutil.copytree(paths.home() / "secrets", folder / "secrets")
    return folder
