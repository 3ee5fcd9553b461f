import pytest

from backend.results import api
from tests.support.records import make_result, store

pytestmark = pytest.mark.django_db


def test_a_page_of_large_results_ends_early_and_leads_on(client, monkeypatch):
    monkeypatch.setattr(api, "PAGE_BYTES", 30_000)
    rows = store(*(make_result(message="a" * 20_000) for _ in range(3)))

    first = client.get("/api/v1/results").json()
    second = client.get("/api/v1/results", {"cursor": first["next_cursor"]}).json()

    assert (len(first["items"]), second["next_cursor"]) == (2, None)
    assert {each["id"] for each in first["items"] + second["items"]} == {str(row.pk) for row in rows}


def test_no_page_shows_all_of_a_huge_result(client):
    caveats = [{"code": f"odd-{each}", "text": "a" * 1000} for each in range(3000)]
    (row,) = store(make_result(trials=range(1, 501), caveats=caveats))
    row.trials.filter(number=1).update(raw_output="a" * 2_000_000)

    for url in ("/", f"/models/{row.model_id}/", f"/results/{row.pk}/"):
        assert len(client.get(url).content) < 300_000, url
