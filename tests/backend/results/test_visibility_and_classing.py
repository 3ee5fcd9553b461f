import io

import pytest
from django.core.management import call_command

from backend.bench.results import categories
from backend.results.models import Result
from tests.support.ranking import measured
from tests.support.records import make_user, store

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("visibility", ["held", "withdrawn"])
def test_a_hidden_result_shows_nowhere_even_if_it_is_sent_again(client, visibility):
    result = measured("A", 777)
    [hidden, _] = store(result, measured("A", 111))
    Result.objects.filter(pk=hidden.pk).update(visibility=visibility)
    store(result)
    for url in (f"/results/{hidden.pk}/", f"/api/v1/results/{hidden.pk}"):
        assert client.get(url).status_code == 404, url
    model = f"/models/{hidden.model_id}/"
    for url in ("/", "/leaderboard/", "/find/?line_mbps=50", "/results/", model, f"{model}badge.svg"):
        text = client.get(url).text
        assert ("111 Mbit/s" in text, "777 Mbit/s" in text, str(hidden.pk) in text) == (True, False, False), (
            url
        )
    assert client.get("/api/v1/results").json()["count"] == 1
    assert client.get("/api/v1/leaderboard").json()["items"][0]["results"] == 1
    for url in ("/models/", "/firmware/"):
        assert client.get(url).context["page"][0].result_count == 1, url


def test_the_admin_changes_visibility_and_nothing_else(client):
    [row] = store(measured("A", 100))
    client.force_login(make_user(is_operator=True, is_staff=True, is_superuser=True))
    url = f"/admin/results/result/{row.pk}/change/"
    assert 'name="visibility"' in client.get(url).text
    assert str(row.pk) in client.get("/admin/results/result/", {"q": "A lab"}).text
    client.post(url, {"visibility": "held", "throughput_bps": 1})
    row.refresh_from_db()
    assert (row.visibility, row.throughput_bps) == ("held", 100e6)


def test_results_are_classed_again_once_when_the_rules_change(monkeypatch):
    def class_results():
        call_command("class_results", stdout=(said := io.StringIO()))
        return said.getvalue()

    rows = store(*(measured("A", 100) for _ in range(3)))
    assert class_results() == ""
    Result.objects.update(category="by/older/rules", tuned=True, firmware_series="old")
    monkeypatch.setattr(categories, "CATEGORY_VERSION", categories.CATEGORY_VERSION + 1)
    monkeypatch.setattr("backend.results.ingest._ROWS_AT_ONCE", 2)
    assert "again: 3." in class_results()
    classed = set(Result.objects.values_list("category", "tuned", "firmware_series"))
    assert classed == {(rows[0].category, False, "OpenWrt 23.05")}
    assert class_results() == ""


@pytest.mark.parametrize(
    "query", [{"category.payload": "small"}, {"firmware_series": "OpenWrt 22.03"}, {"tuned": "true"}]
)
def test_the_api_filters_by_what_is_derived(client, query):
    wanted = measured("A", 1, payload_bytes=88, version="22.03.5", settings={"firewall": False})
    store(wanted, measured("A", 1))
    assert [each["id"] for each in client.get("/api/v1/results", query).json()["items"]] == [str(wanted.id)]
