from functools import reduce

import pytest

from backend.bench.results.reports import Summary
from backend.results.filters import FILTERS
from tests.support.records import make_full_result, make_result, store

pytestmark = pytest.mark.django_db
URL = "/api/v1/results"
AWKWARD = ["", "null", "-1", "1e999", "nan", "5e-324", "9" * 30, "9" * 5000, "%'\\é", "true", "4"]
AWKWARD += ["0001-01-01T00:00:00+23:59", "2026-01-01T00:00:00+23:59"]


def test_filters_combine(client):
    wanted = make_result(virtual=True, tunnel="gre")
    store(wanted, make_result(virtual=True), make_result(tunnel="gre"))
    store(make_result(virtual=True, tunnel="gre"), origin="published")
    [item] = client.get(f"{URL}?virtual=true&tunnel=gre&origin=lab").json()["items"]
    assert (item["id"], item["credit"], item["licence"]) == (str(wanted.id), "A lab", "CC0-1.0")


def test_undated_results_come_last_and_a_cursor_reaches_them(client):
    undated, dated = [make_result(measured_at=None) for _ in range(2)], make_result()
    store(*undated, dated)
    seen, query = [], {"limit": 1}
    for _ in range(3):
        page = client.get(URL, query).json()
        seen += [(each["id"], each["measured_at"] is None) for each in page["items"]]
        query["cursor"] = page["next_cursor"]
    assert seen == [(str(dated.id), False), *sorted((str(each.id), True) for each in undated)]
    assert "On an unknown date" in client.get(f"/results/{undated[0].id}/").text


def test_a_result_is_found_by_each_value_that_it_shows(client):
    store(make_full_result())
    [item] = client.get(URL).json()["items"]
    item["caveats"] = item["caveats"][0]
    tried = set()
    for name in FILTERS:
        value = reduce(lambda group, key: (group or {}).get(key), name.split("."), item)
        if value is not None:
            assert client.get(URL, {name: value}).json()["count"] == 1, name
            tried.add(name.split(".")[0])
    assert tried >= set(Summary.model_fields)


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ("settings.firewall=false", 1),
        ("settings.firewall=true", 0),
        ("settings.link_mtu=1500", 0),
        ("options.cipher=aes-256-gcm", 0),
        ("caveats.code=insecure", 0),
        ("simultaneous=false", 1),
        ("load.router.temperature_c=61.5", 1),
    ],
)
def test_filters_tell_results_apart(client, query, count):
    store(make_full_result(), make_result())
    assert client.get(f"{URL}?{query}").json()["count"] == count


def test_pages_cover_the_list_once(client):
    store(*(make_result() for _ in range(5)))
    pages = [client.get(URL, {"limit": 2, "offset": offset}).json() for offset in (0, 2, 4)]
    assert len({item["id"] for page in pages for item in page["items"]}) == pages[0]["count"] == 5


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("tunel=gre", "Did you mean 'tunnel'"),
        ("submitter__password=x", "no filter"),
        ("%00=1", "no filter"),
        ("tunnel=a%00", "NUL"),
        ("tunnel=gre&tunnel=ipip", "more than once"),
        ("virtual=maybe", "virtual: should be a valid boolean"),
        ("status=good", "'ok', 'partial'"),
        (f"streams={10**30}", "streams: should be less than"),
        ("throughput_bps=inf", "finite"),
        (f"offset={10**30}", "offset: "),
        ("limit=0", "limit: "),
    ],
)
def test_a_bad_filter_is_explained(client, query, cause):
    response = client.get(f"{URL}?{query}")
    assert response.status_code == 422
    assert cause in response.json()["detail"]


@pytest.mark.slow
def test_no_value_breaks_a_filter(client):
    store(make_result())
    for name in FILTERS:
        for value in AWKWARD:
            assert client.get(URL, {name: value}).status_code in (200, 422), (name, value)
