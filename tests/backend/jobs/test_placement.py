import pytest

from backend.inventory.models import Errand
from backend.jobs.plans.services import save_plan
from tests.support.pages import FEED

pytestmark = pytest.mark.usefixtures("fresh_site")

WIREGUARD = ["kmod-wireguard", "wireguard-tools"]


@pytest.fixture
def plan(lab):
    return save_plan("name: two\ntunnels: [none, wireguard]", lab.member)


def estimate(client, lab, plan):
    return client.get("/jobs/estimate/", {"testbed": lab.testbed.pk, "plan": plan.pk}).text


def address(lab, plan):
    return f"/testbeds/{lab.testbed.pk}/install/{plan.pk}/"


def installs():
    return {each.device: each.request for each in Errand.objects.filter(kind="install")}


def test_a_member_is_told_what_a_plan_lacks_and_an_operator_is_offered_it(lab, plan, member, operator):
    page = estimate(member, lab, plan)
    assert "the router: kmod-wireguard, wireguard-tools" in page
    assert address(lab, plan) not in page
    assert address(lab, plan) in estimate(operator, lab, plan)


def test_a_plan_that_lacks_nothing_offers_and_installs_nothing(lab, operator):
    assert "did not find" not in estimate(operator, lab, lab.plan)
    assert "nothing missing" in operator.post(address(lab, lab.plan)).text
    assert installs() == {}


def test_one_step_installs_on_every_device_and_leads_back_to_the_job(lab, plan, operator):
    response = operator.post(address(lab, plan), {"router": [FEED]})
    assert response.url == f"/jobs/add/?testbed={lab.testbed.pk}&plan={plan.pk}"
    assert installs() == {
        lab.router: {"packages": WIREGUARD, "relay_feeds": [FEED]},
        lab.server: {"packages": WIREGUARD, "relay_feeds": []},
    }


def test_only_a_devices_own_feeds_can_be_relayed(lab, plan, operator):
    assert "not one of the available" in operator.post(address(lab, plan), {"router": [f"{FEED}/x"]}).text
    assert installs() == {}


def test_if_one_device_cannot_take_an_install_none_gets_one(lab, plan, operator):
    lab.server.state = "retired"
    lab.server.save()
    assert "is retired" in operator.post(address(lab, plan)).text
    assert installs() == {}


def test_a_devices_page_offers_a_first_plan_with_one_tick(lab, operator):
    assert 'value="plan:quick"' in operator.get(f"/devices/{lab.router.pk}/").text
    operator.post(f"/devices/{lab.router.pk}/install/", {"wanted": ["plan:quick"]})
    packages = {"kmod-gre", "kmod-ipip", "kmod-tun", "openvpn-openssl", *WIREGUARD}
    assert set(installs()[lab.router]["packages"]) == packages


def test_what_is_being_installed_is_not_offered_again_unless_that_fails(lab, plan, operator):
    operator.post(address(lab, plan))
    page = estimate(operator, lab, plan)
    assert ("are being installed" in page, address(lab, plan) in page) == (True, False)

    Errand.objects.filter(device=lab.router).update(state="failed")
    assert address(lab, plan) in estimate(operator, lab, plan)
