"""The real middleware, listener and triggers. `busy` stands in for the load that makes the cache answer."""

import gzip
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.cache import cache
from django.db import connection
from django.http import HttpResponse, StreamingHttpResponse
from django.middleware.csrf import CsrfViewMiddleware, get_token
from django.test import Client, RequestFactory
from django.urls import resolve

from backend.inventory.models import HardwareModel
from backend.public.caching import listening, middleware
from backend.public.caching.store import Key, Page, Store
from backend.public.caching.subjects import ANY_RESULT, ROUTES, subject_of_page, subjects_of_group
from backend.results.aggregates import refresh
from backend.results.models import Result
from tests.support import routes
from tests.support.ranking import measured
from tests.support.records import make_user, store
from tests.support.services import wait_for

BOARD = "forwarding/wireguard/kernel/udp/none/modern/tcp/download/full/one/wire"


@pytest.fixture
def listeners(settings, monkeypatch, transactional_db):
    """Yields the listeners that have started."""
    settings.PAGE_CACHE_MB = 1
    monkeypatch.setattr(middleware, "SHORTEST_LIFE_S", 0)
    monkeypatch.setattr(listening, "LOOK_INTERVAL_S", 0.05)
    monkeypatch.setattr(listening, "SILENCE_S", 60)
    made = []

    class Noted(listening.Listener):
        def start(self):
            super().start()
            made.append(self)
            wait_for(self.is_hearing, "the listener")

    monkeypatch.setattr(middleware, "Listener", Noted)
    yield made
    for listener in made:
        listener.stop()


@pytest.fixture
def busy(listeners, monkeypatch):
    monkeypatch.setattr(middleware.SpareTime, "left_s", lambda self: 0)


def is_cached(response):
    return "Age" in response


def warm(client, *urls):
    for url in urls:
        wait_for(lambda url=url: is_cached(client.get(url)), f"{url} to be cached", 30)


def two_models():
    rows = store(measured("Alpha", 111), measured("Beta", 222))
    refresh.refresh_all()
    return rows


def request_for(url, **headers):
    request = RequestFactory().get(url, headers=headers)
    request.resolver_match = resolve(request.path)
    return request


def test_a_new_result_redoes_the_pages_that_show_it_and_spares_the_others(busy, client):
    alpha, beta = two_models()
    own = [f"/models/{alpha.model_id}/", "/leaderboard/", f"/api/v1/leaderboard?category={BOARD}"]
    spared = [f"/models/{beta.model_id}/", f"/compare/?model={beta.model_id}", "/leaderboard/?tunnel=openvpn"]
    warm(client, *own, *spared)

    store(measured("Alpha", 333, version="24.10.0"))
    refresh.refresh_all()

    for url in own:
        wait_for(lambda url=url: "333" in client.get(url).text, f"the new result on {url}", 30)
    assert [url for url in spared if not is_cached(client.get(url))] == []


def test_a_new_result_shows_although_no_worker_derives_it(busy, client):
    two_models()
    warm(client, "/results/")
    store(measured("Gamma", 333))
    assert wait_for(lambda: "Gamma" in client.get("/results/").text, "the new result", 30)


@pytest.mark.parametrize(
    "change",
    [
        lambda row: Result.objects.filter(pk=row.pk).update(visibility="withdrawn"),
        lambda row: row.delete(),
        lambda row: HardwareModel.objects.filter(pk=row.model_id).update(name="Renamed"),
    ],
    ids=["withdrawn", "deleted", "renamed"],
)
def test_what_is_hidden_or_renamed_redoes_every_page_however_young(busy, client, monkeypatch, change):
    monkeypatch.setattr(middleware, "SHORTEST_LIFE_S", 1000)
    alpha, beta = two_models()
    urls = ["/api/v1/leaderboard", f"/models/{beta.model_id}/", "/"]
    warm(client, *urls)
    assert '"Alpha"' in client.get(urls[0]).text

    change(alpha)

    wait_for(lambda: not is_cached(client.get(urls[1])), "another model's page to be redone", 30)
    assert '"Alpha"' not in client.get(urls[0]).text
    assert not is_cached(client.get("/"))


def test_a_change_is_not_missed_while_the_listener_has_lost_its_connection(busy, client):
    alpha, _ = two_models()
    warm(client, "/api/v1/models")
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
    HardwareModel.objects.filter(pk=alpha.model_id).update(name="Renamed")
    wait_for(lambda: "Renamed" in client.get("/api/v1/models").text, "the new name", 30)
    warm(client, "/api/v1/models")


def test_a_silent_listener_vouches_for_nothing(busy, client, monkeypatch):
    warm(client, "/models/")
    monkeypatch.setattr(listening, "SILENCE_S", -1)
    assert not is_cached(client.get("/models/"))


def test_a_hit_is_the_same_page_and_needs_no_database_or_redis(busy, client, django_assert_num_queries):
    two_models()
    fresh = client.get("/leaderboard/")
    warm(client, "/leaderboard/")
    cache.clear()
    with django_assert_num_queries(0):
        hit = client.get("/leaderboard/")
    assert hit.content == fresh.content
    assert {name: value for name, value in hit.items() if name != "Age"} == dict(fresh.items())
    packed = [client.get("/leaderboard/", headers={"Accept-Encoding": "gzip"}) for _ in range(2)]
    assert is_cached(packed[1])
    assert gzip.decompress(packed[1].content) == fresh.content


def test_a_quiet_site_makes_every_page_afresh_and_a_busy_one_does_not(listeners, client, monkeypatch):
    monkeypatch.setattr(middleware, "MOST_SPARE_S", 1000)
    assert not any(is_cached(client.get("/models/")) for _ in range(3))
    monkeypatch.setattr(middleware, "MOST_SPARE_S", 0.01)
    monkeypatch.setattr(middleware, "SPARE_SHARE", 1e-6)
    warm(Client(), "/models/")


@pytest.mark.parametrize(
    ("url", "life"), [("/", "UNANNOUNCED_LIFE_S"), ("/models/", "LONGEST_LIFE_S")], ids=["home", "models"]
)
def test_no_page_outlives_its_limit(busy, client, monkeypatch, url, life):
    monkeypatch.setattr(middleware, life, 1000)
    warm(client, url)
    monkeypatch.setattr(middleware, life, 0)
    assert not is_cached(client.get(url))


def test_members_neither_fill_the_cache_nor_read_it(busy, client):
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
    ("view", "url"),
    [
        (with_cookie, "/models/"),
        (CsrfViewMiddleware(lambda request: HttpResponse(get_token(request))), "/models/"),
        (lambda request: HttpResponse(headers={"Cache-Control": "max-age=0, private"}), "/models/"),
        (lambda request: HttpResponse(headers={"Vary": "Cookie, Accept-Language"}), "/models/"),
        (lambda request: HttpResponse(status=404), "/models/"),
        (lambda request: StreamingHttpResponse([b"long"]), "/models/"),
        (lambda request: HttpResponse(), "/submit/"),
    ],
    ids=["cookie", "csrf", "private", "varying", "missing", "streamed", "other-route"],
)
def test_only_plain_public_answers_are_stored(settings, view, url):
    settings.PAGE_CACHE_MB = 1
    pages = middleware.PageCache(view)
    pages(request_for(url, Cookie=f"csrftoken={'a' * 32}"))
    assert pages.store.used_bytes == 0


def test_visitors_of_an_outdated_page_wait_for_one_of_them_to_redo_it(busy, monkeypatch):
    monkeypatch.setattr(middleware, "PATIENCE_S", 60)
    calls, all_have_asked = [], threading.Barrier(4)

    def view(request):
        calls.append(request)
        time.sleep(0.05)
        return HttpResponse(str(len(calls)))

    def visit(_):
        all_have_asked.wait()
        return pages(request_for("/models/")).content

    pages = middleware.PageCache(view)
    # This is made before the listener hears, and so is outdated at once.
    pages(request_for("/models/"))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(visit, range(4))) == [b"2"] * 4


def test_the_store_keeps_within_its_budget_and_keeps_what_is_asked_for():
    pages, page = Store(10**6), Page(ANY_RESULT, 0, {}, bytes(10_000))
    for number in range(1000):
        pages.replace(Key(f"/{number}", False), page)
        assert pages.get(Key("/0", False))
    pages.replace(Key("/export", False), page._replace(content=bytes(10**5)))
    assert 0.9 * 10**6 < pages.used_bytes <= 10**6
    assert not pages.get(Key("/1", False))
    assert not pages.get(Key("/export", False))


@pytest.mark.parametrize(
    ("url", "is_redone"),
    [
        *(
            (f"/{path}", True)
            for path in ("models/7/", "models/007/", "compare/?model=07", "tunnels/wireguard/")
        ),
        ("/compare/?vary=model&model=8", True),
        ("/compare/?model=8&model=7", True),
        ("/compare/?vary=tunnel&vary=model&model=8", True),
        ("/compare/?vary=model&tunnel=wireguard_any-set-up", True),
        ("/leaderboard/?tunnel=wireguard&page=2", True),
        ("/leaderboard/?category=&tunnel=", True),
        ("/api/v1/results?model_id=7", True),
        ("/api/v1/results?model_id=8", False),
        ("/compare/?vary=model&tunnel=openvpn", False),
        (f"/leaderboard/?category={BOARD.replace('download', 'upload')}", False),
    ],
)
def test_which_pages_a_result_redoes(url, is_redone):
    assert (subject_of_page(request_for(url)) in subjects_of_group(7, BOARD)) == is_redone


def test_every_cached_route_exists_and_is_open_to_anyone():
    operations = [f"api:{name}" for name in routes.API_AUDIENCES["anyone"].split()]
    assert {*routes.open_to("stranger"), *operations} >= ROUTES
