import pytest

from backend.inventory import models


@pytest.fixture
def wiring(lab):
    return {
        "name": "new",
        "client": lab.client.pk,
        "client_address": "198.18.1.2",
        "router": lab.router.pk,
        "router_lan_address": "198.18.1.1",
        "router_wan_address": "198.18.2.1",
        "server": lab.server.pk,
        "server_address": "198.18.2.2",
    }


def test_probed_addresses_are_offered_except_loopback(operator):
    page = operator.get("/testbeds/add/").text
    assert "198.18.2.1/24 on eth1" in page
    assert "127.0.0.1" not in page


def test_link_speed_is_typed_in_megabits_and_resources_by_name(operator, wiring):
    response = operator.post("/testbeds/add/", wiring | {"link_speed_bps": "2.5", "new_resource": "switch"})
    testbed = models.Testbed.objects.get(name="new")
    assert (testbed.link_speed_bps, testbed.resources.get().name) == (2_500_000, "switch")
    assert 'value="2.5"' in operator.get(f"{response.url}edit/").text


def test_the_client_is_optional(operator, wiring):
    response = operator.post("/testbeds/add/", wiring | {"client": "", "router_lan_address": ""}, follow=True)
    assert "endpoint only" in response.text
    assert models.Testbed.objects.get(name="new").client_address is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"server_address": "198.18.1.2"}, "does not have this address"),
        ({"router_lan_address": ""}, "needs this address"),
        ({"router_lan_address": "198.18.2.1"}, "must be different"),
        ({"link_speed_bps": "0"}, "greater than or equal"),
        ({"name": "bed text"}, "already exists"),
    ],
)
def test_wrong_wiring_is_explained(operator, wiring, change, message):
    assert message in operator.post("/testbeds/add/", wiring | change).text
    assert models.Testbed.objects.count() == 1


def test_one_device_cannot_take_two_places(lab, operator, wiring):
    twice = wiring | {"client": lab.router.pk, "client_address": "198.18.1.1"}
    assert "cannot take two places" in operator.post("/testbeds/add/", twice).text


def test_a_testbed_is_rewired_only_while_idle_and_then_forgets_its_check(lab, operator, wiring):
    url, rewired = f"/testbeds/{lab.testbed.pk}/edit/", wiring | {"link_speed_bps": "100"}
    assert "is in use" in operator.post(url, rewired).text
    lab.testbed.jobs.update(state="finished")
    page = operator.post(url, rewired, follow=True).text
    assert "100 Mbit/s" in page
    assert "Last check" not in page


def test_only_a_testbed_without_jobs_is_deleted(lab, operator, wiring):
    lab.testbed.jobs.update(state="finished")
    operator.post(operator.post("/testbeds/add/", wiring).url + "delete/")
    assert "has jobs" in operator.post(f"/testbeds/{lab.testbed.pk}/delete/", follow=True).text
    assert list(models.Testbed.objects.all()) == [lab.testbed]


def test_a_testbed_is_not_rewired_under_a_job_that_will_resume(lab, operator, wiring):
    lab.testbed.jobs.update(state="queued")
    page = operator.post(f"/testbeds/{lab.testbed.pk}/edit/", wiring | {"link_speed_bps": "100"}).text
    assert f"{lab.job} is half done" in page
    assert models.Testbed.objects.get().link_speed_bps is None
