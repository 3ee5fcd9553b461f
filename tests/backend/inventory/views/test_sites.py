import pytest

from backend.bench.errors import UserError
from backend.inventory.models import Device
from tests.backend.inventory.views.test_devices import NEW, add, edit, waiting
from tests.support.pages import probed_device

pytestmark = pytest.mark.usefixtures("fresh_site")


def test_two_sites_may_use_one_address(operator):
    assert add(operator).site == "main"
    operator.post("/devices/add/", NEW | {"name": "far", "site": "north"})
    assert Device.objects.get(name="far").site == "north"
    assert (
        "Another device has" in operator.post("/devices/add/", NEW | {"name": "twin", "site": "north"}).text
    )
    assert operator.get("/devices/").text.count("<small>at north</small>") == 1
    assert "one of: main, north." in operator.get("/devices/add/").text


@pytest.mark.parametrize("site", ["North", "north lab", "jobs.north", "-", "nörd"])
def test_a_sites_name_must_suit_a_queue(operator, site):
    assert list(operator.post("/devices/add/", NEW | {"site": site}).context["form"].errors) == ["site"]


def test_at_another_site_the_address_may_be_another_machines(lab, operator):
    edit(operator, lab.router, site="north")
    assert (lab.router.host_key, lab.router.state, waiting(lab.router)) == ("", "new", ["scan"])
    edit(operator, lab.router, name="renamed")
    assert lab.router.site == "north"
    with pytest.raises(UserError, match="must be at one site, but renamed is at north"):
        lab.router.testbeds_as_router.first().to_bench()


def test_a_testbed_cannot_span_two_sites(operator):
    router, server = probed_device("198.18.2.1"), probed_device("198.18.2.2", site="north")
    fields = {"name": "split", "router": router.pk, "server": server.pk}
    fields |= {"router_wan_address": "198.18.2.1", "server_address": "198.18.2.2"}
    assert "must be at one site" in operator.post("/testbeds/add/", fields).text
    Device.objects.filter(pk=router.pk).update(site="north")
    assert operator.post("/testbeds/add/", fields).status_code == 302
    assert "<small>at north</small>" in operator.get("/testbeds/").text
