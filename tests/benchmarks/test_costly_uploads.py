"""The CPU time and the memory of each request that the costliest uploads lead to, within the limits and past them."""

import gc
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from django.db import connections
from django.test import Client

from tests.support.costly_uploads import ANSWERS, MAKERS, REFUSED, report_of, trial, typed_result
from tests.support.submitting import client_of, contributor

pytestmark = pytest.mark.django_db(transaction=True)
URL = "/api/v1/submissions"


def apart(work, *arguments):
    """In a process of its own, so that no step's peak holds what an earlier one left."""
    connections.close_all()
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(work, *arguments).result()


def make(name):
    return (MAKERS | REFUSED)[name][1]()


def ask(cookies, method, url, data):
    gc.freeze()
    client = Client()
    client.cookies = cookies
    kind = "application/octet-stream" if isinstance(data, bytes) else "application/json"
    began = time.process_time()
    # On a stack as shallow as the server's. At the end of pytest's, a table took twice as long.
    with ThreadPoolExecutor(1) as thread:
        response = thread.submit(getattr(client, method), url, data, content_type=kind).result()
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 // 10**6
    cost = f"{time.process_time() - began:.1f} s, {peak_mb} MB"
    if response["Content-Type"].startswith("application/json"):
        return response.json() | {"results": None}, cost
    return response.status_code, cost


@pytest.fixture
def timed(name, show, settings):
    settings.REVIEW_FIRST_SUBMISSION = False
    client, costs = client_of(contributor()), []
    # Loads the modules that a web process has loaded after its first requests.
    client.get(
        client.post(
            URL,
            report_of([typed_result(trials=[trial(1), trial(2)])]).encode(),
            content_type="application/octet-stream",
        ).json()["url"]
    )

    def timed(step, method, url, data=None):
        answer, cost = apart(ask, client.cookies, method, url, data)
        costs.append(f"{step} {cost}")
        return answer

    _, rest = apart(ask, client.cookies, "get", URL, None)
    yield timed
    show(f"{name}: {'; '.join(costs)} (aim: 10 s, 500 MB). At rest: {rest}")


@pytest.mark.parametrize("name", MAKERS)
def test_from_upload_to_publication(name, timed):
    draft = timed("upload", "post", URL, apart(make, name))
    assert "id" in draft, draft
    own = f"{URL}/{draft['id']}"
    while not draft["ready"]:
        asked = {each["key"] for each in draft["questions"] if not each["answer"]} & ANSWERS.keys()
        assert asked, draft["questions"]
        draft = timed("answer", "patch", own, {"answers": {key: ANSWERS[key] for key in asked}})
        assert "id" in draft, draft
    assert timed("preview", "get", draft["url"]) == 200
    assert timed("send", "post", f"{own}/send", {"licence": "CC0-1.0"})["state"] in ("published", "held")


@pytest.mark.parametrize("name", REFUSED)
def test_refusal(name, timed):
    assert REFUSED[name][0] in str(timed("refusal", "post", URL, apart(make, name)))
