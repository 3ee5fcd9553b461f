from dataclasses import replace

import pytest

from backend.bench.openwrt.sysupgrade import read_backup
from tests.support.engine import measure, short_plan
from tests.support.flashing import FIRST_REVISION
from workers.engine.flash.preparation import addresses_up
from workers.engine.flash.records import BootedOldImage, NeverReturned
from workers.virtual_lab.firmware import BASE_PACKAGES

pytestmark = pytest.mark.slow
LIMIT_BPS = 5_000_000


async def test_a_flash_keeps_the_configuration_and_going_back_restores_the_earlier_one(router):
    router.write("/etc/config/motto", "first")
    router.write("/usr/bin/installed-later", "")
    router.wrap("sysupgrade", 'echo "$*" | sed "s|/tmp/[^ ]*/||g" >>/run/calls')
    settings = {"firewall.@defaults[0].flow_offloading": "1"}
    facts = await router.flash(
        router.image(packages={"iperf3": "3.17-1"}, kernel="6.6.99", settings=settings)
    )

    (left,) = router.departures
    assert (left.revision, left.compat_version, left.packages) == (FIRST_REVISION, "1.0", BASE_PACKAGES)
    assert left.addresses == ["198.18.1.1", "198.18.2.1"]
    assert read_backup(left.backup)["etc/config/motto"] == b"first"
    firmware = facts.firmware
    assert (firmware.version, firmware.revision, firmware.kernel) == ("24.10.1", "r2-bbbb", "6.6.99")
    assert firmware.packages == BASE_PACKAGES | {"iperf3": "3.17-1"}
    assert (facts.rootfs_type, facts.efi, facts.flow_offloading) == ("ext4", False, "software")
    assert facts.boot_id != left.boot_id
    assert router.host.run("cat /etc/config/motto; [ ! -e /usr/bin/installed-later ]") == "first"

    router.write("/etc/config/motto", "migrated")
    await router.flash(router.image(FIRST_REVISION), restore=left.backup)
    assert router.host.run("cat /etc/config/motto") == "first"
    assert (router.revision, router.flashes, router.observer.dirty) == (FIRST_REVISION, 2, {})
    assert router.host.run("cat /run/calls").splitlines() == [
        *("-b backup.tgz", "-T image", "image"),
        *("-b backup.tgz", "-T -f restore.tgz image", "-f restore.tgz image"),
    ]


async def test_the_old_revision_on_a_new_boot_is_no_success(router):
    with pytest.raises(BootedOldImage, match="its old revision stand-in-1, not r2-bbbb") as raised:
        await router.flash(router.image(behaviour="old-image"))
    assert raised.value.facts.firmware.revision == FIRST_REVISION


async def test_a_rebuild_of_the_running_revision_is_told_from_the_old_image(router):
    failing = router.image(FIRST_REVISION, behaviour="old-image")
    with pytest.raises(BootedOldImage, match="still has a file"):
        await router.flash(failing)
    with pytest.raises(BootedOldImage, match="still has a file"):
        await router.settle(failing)
    await router.flash(router.image(FIRST_REVISION))
    with pytest.raises(BootedOldImage, match="lacks the image's iperf3"):
        await router.settle(replace(failing, packages={"iperf3": "3.17-1"}))


async def test_a_router_that_stays_away_never_returned(router):
    image = router.image(behaviour="never-returns")
    with pytest.raises(NeverReturned, match=r"not back from its flash.*do not cut its power"):
        await router.flash(image, timeout_s=1)
    assert router.flashes == 1
    router.reboot()
    with pytest.raises(BootedOldImage):
        await router.settle(image)


async def test_a_router_that_lost_its_configuration_is_known_by_its_host_key(router):
    with pytest.raises(NeverReturned, match=r"lost its configuration.*Nothing was sent to it"):
        await router.flash(router.image(behaviour="loses-configuration"))


async def test_a_router_is_back_only_with_its_test_addresses(router):
    router.at_boot("ip link set eth1 down")
    image = router.image()
    with pytest.raises(NeverReturned, match=r"runs the new image.*198\.18\.2\.1"):
        await router.flash(image, timeout_s=3)
    router.host.run("(sleep 1; ip link set eth1 up) >/dev/null 2>&1 &")
    assert "198.18.2.1" in addresses_up(await router.settle(image))


async def test_a_look_between_two_start_scripts_does_not_end_the_wait(router):
    image = router.image()
    await router.flash(image)
    starting = "sh -c 'sleep 2; touch /run/started; :' /etc/rc.d/S95done </dev/null >/dev/null 2>&1"
    router.wrap("opkg", f"if mkdir /run/starting; then {starting} & sleep 0.3; fi")
    await router.settle(image)
    assert router.host.run("ls /run/started") == "/run/started\n"


async def test_an_image_can_slow_or_break_one_tunnel_only(router, monkeypatch):
    plan = short_plan(tunnels=["none", "vxlan"])
    await router.flash(router.image(limit_bps=LIMIT_BPS, tunnel="vxlan"))
    before = router.hosts.state()
    baseline, slowed = await measure(plan, router.hosts.testbed, router.observer)
    # A busy machine can only lower a rate. The limit's burst adds a little to so short a trial.
    assert 0 < slowed.throughput_bps < 1.2 * LIMIT_BPS
    assert baseline.throughput_bps > 2 * LIMIT_BPS
    assert (router.hosts.state(), router.observer.dirty) == (before, {})

    monkeypatch.setattr("workers.engine.setup.WAIT_S", 1)
    await router.flash(router.image("r3-cccc", behaviour="breaks-tunnel", tunnel="vxlan"))
    (broken,) = await measure(short_plan(tunnels="vxlan"), router.hosts.testbed)
    assert broken.status == "failed"
    router.hosts.client.run(f"ping -c 1 -w 30 {router.access.lan_address}")
