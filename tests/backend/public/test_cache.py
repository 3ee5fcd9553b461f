"""The real middleware, cache and triggers."""

import gzip

import pytest
from django.core.cache import cache
from django.db import OperationalError, connection
from django.http import HttpResponse, StreamingHttpResponse
from django.middleware.csrf import CsrfViewMiddleware, get_token
from django.test import RequestFactory

from backend.common.installation import paths
from backend.inventory.models import HardwareModel
from backend.jobs.models import Job, JobResult
from backend.public.cache import LIVES_S, PageCache
from backend.results.aggregates.refresh import refresh_all
from backend.results.models import Result
from tests.support import routes
from tests.support.queueing import unsaved_job
from tests.support.ranking import measured
from tests.support.records import make_testbed, make_user, store


@pytest.fixture(autouse=True)
def rows(db, settings, no_worker, monkeypatch):
    settings.PAGE_CACHE_MB = 1
    for route in LIVES_S:
        monkeypatch.setitem(LIVES_S, route, 1000)
    stored = store(measured("Alpha", 111), measured("Beta", 222))
    refresh_all()
    return stored


def is_cached(response):
    return "Age" in response


def warm(client, *urls):
    for url in urls:
        client.get(url)
        assert is_cached(client.get(url)), url


def test_a_new_result_is_listed_at_once_and_ranked_once_it_is_derived(client):
    warm(client, "/results/", "/leaderboard/")
    store(measured("Gamma", 333))
    assert "Gamma" in client.get("/results/").text
    assert "Gamma" not in client.get("/leaderboard/").text
    refresh_all()
    assert "Gamma" in client.get("/leaderboard/").text
    warm(client, "/leaderboard/")


@pytest.mark.parametrize(
    "change",
    [
        lambda row: Result.objects.filter(pk=row.pk).update(visibility="withdrawn"),
        lambda row: row.delete(),
        lambda row: HardwareModel.objects.filter(pk=row.model_id).update(name="Renamed"),
    ],
    ids=["withdrawn", "deleted", "renamed"],
)
def test_what_is_hidden_or_renamed_ends_every_cached_page(client, rows, change):
    urls = ["/api/v1/results", "/api/v1/leaderboard", "/"]
    warm(client, *urls)
    assert all("Alpha" in client.get(url).text for url in urls)

    change(rows[0])
    assert "Alpha" not in client.get(urls[0]).text
    assert not any(is_cached(client.get(url)) for url in urls * 2)
    refresh_all()
    assert not any("Alpha" in client.get(url).text for url in urls * 2)


def test_a_running_jobs_trials_end_no_page_but_its_end_and_a_withdrawal_do(client):
    job = unsaved_job(make_testbed(), make_user(), 5)
    job.save()
    for number, row in enumerate(store(*(measured("Alpha", 5, status="partial") for _ in range(2))), 1):
        JobResult.objects.create(job=job, case_number=number, result=row)

    def is_kept_after(change):
        refresh_all()
        warm(client, "/results/")
        change()
        refresh_all()
        return is_cached(client.get("/results/"))

    assert is_kept_after(lambda: Result.objects.provisional().update(throughput_bps=6e6))
    assert not is_kept_after(lambda: store(measured("Alpha", 112)))
    store(measured("Alpha", 1, status="failed"), origin="community", submitter=make_user())
    assert not is_kept_after(lambda: Result.objects.filter(status="failed").update(credit="Nobody"))
    assert not is_kept_after(lambda: Result.objects.filter(pk=row.pk).update(visibility="withdrawn"))
    assert not is_kept_after(lambda: Job.objects.update(state="finished"))


def test_a_page_that_was_overtaken_by_a_withdrawal_is_not_served_again():
    def view(request):
        response = HttpResponse(str(Result.objects.visible().count()))
        Result.objects.visible().update(visibility="withdrawn")
        refresh_all()
        return response

    pages = PageCache(view)
    assert [pages(RequestFactory().get("/results/")).content for _ in range(2)] == [b"2", b"0"]


def test_a_hit_is_the_same_page_and_needs_one_query_and_no_redis(client, django_assert_num_queries):
    fresh = client.get("/leaderboard/")
    cache.clear()
    with django_assert_num_queries(1):
        hit = client.get("/leaderboard/")
    assert hit.content == fresh.content
    assert {name: value for name, value in hit.items() if name != "Age"} == dict(fresh.items())
    packed = [client.get("/leaderboard/", headers={"Accept-Encoding": "gzip"}) for _ in range(2)]
    assert is_cached(packed[1])
    assert gzip.decompress(packed[1].content) == fresh.content


def test_a_database_that_a_full_disk_has_stopped_gets_that_answer_on_cached_routes_too(client, monkeypatch):
    def stopped(*_):
        raise OperationalError

    monkeypatch.setattr(paths, "is_disk_full", lambda folder: True)
    with connection.execute_wrapper(stopped):
        assert client.get("/results/").status_code == 503


def test_no_page_outlives_its_limit(client, monkeypatch):
    monkeypatch.setitem(LIVES_S, "home", -1)
    assert not any(is_cached(client.get("/")) for _ in range(2))


def test_a_large_answer_is_not_kept(client, settings):
    settings.LARGEST_CACHED_PAGE_BYTES = 100
    assert not any(is_cached(client.get("/models/")) for _ in range(2))


def test_members_neither_fill_the_cache_nor_read_it(client):
    client.force_login(make_user(username="insider"))
    assert all("insider" in client.get("/models/").text for _ in range(2))
    session = client.cookies.pop("sessionid")
    warm(client, "/models/")
    assert "insider" not in client.get("/models/").text
    assert not is_cached(client.get("/models/", headers={"Authorization": "Bearer any"}))
    assert not is_cached(client.get("/models/", headers={"Cookie": "messages=any"}))
    client.cookies["sessionid"] = session.value
    assert "insider" in client.get("/models/").text


def with_cookie(request):
    response = HttpResponse()
    response.set_cookie("any", "thing")
    return response


@pytest.mark.parametrize(
    ("view", "url", "is_stored"),
    [
        (lambda request: HttpResponse(), "/models/", True),
        (with_cookie, "/models/", False),
        (CsrfViewMiddleware(lambda request: HttpResponse(get_token(request))), "/models/", False),
        (lambda request: HttpResponse(headers={"Cache-Control": "max-age=0, private"}), "/models/", False),
        (lambda request: HttpResponse(headers={"Vary": "Cookie, Accept-Language"}), "/models/", False),
        (lambda request: HttpResponse(status=404), "/models/", False),
        (lambda request: StreamingHttpResponse([b"long"]), "/models/", False),
        (lambda request: HttpResponse(), "/submit/", False),
    ],
    ids=["plain", "cookie", "csrf", "private", "varying", "missing", "streamed", "other-route"],
)
def test_only_plain_public_answers_are_stored(view, url, is_stored):
    pages, headers = PageCache(view), {"Cookie": f"csrftoken={'a' * 32}"}
    answers = [pages(RequestFactory().get(url, headers=headers)) for _ in range(2)]
    assert is_cached(answers[1]) == is_stored


def test_every_cached_route_exists_and_is_open_to_anyone():
    operations = [f"api:{name}" for name in routes.API_AUDIENCES["anyone"].split()]
    assert {*routes.open_to("stranger"), *operations} >= LIVES_S.keys()
