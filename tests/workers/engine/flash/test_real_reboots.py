import time

import pytest

from tests.support.engine import Recorder, measure, short_plan
from tests.support.flashing import image_file
from tests.support.lab import device_state, output, running_lab
from workers.engine.flash import flash
from workers.engine.lease import Holder

pytestmark = pytest.mark.lab
# Low enough that the limits bind, and not the emulated CPU of a busy machine.
LINK_SPEED_BPS, LIMIT_BPS = 2_000_000, 800_000


async def test_the_virtual_router_is_flashed_to_a_slower_build_and_back(tmp_path):
    slower = image_file(tmp_path, "r2-bbbb", limit_bps=LIMIT_BPS, kernel="6.6.99")
    first = image_file(tmp_path, "stand-in-1", "1")
    observer, departures = Recorder(), []

    async def record(departure):
        departures.append(departure)

    async def flash_and_measure(image, tunnels, restore=None):
        started = time.monotonic()
        facts = await flash(router, key, observer, Holder(), image, restore=restore, before_writing=record)
        print(f"flashed in {time.monotonic() - started:.0f} s")
        assert (facts.firmware.revision, "wireguard" in facts.modules) == (image.revision, True)
        plan = short_plan(tunnels=tunnels, traffic="tcp", duration_s=8, warmup_s=2)
        results = await measure(plan, lab.testbed, observer, key=key)
        print([(each.tunnel, each.throughput_bps, each.bottleneck) for each in results])
        return results, [each.throughput_bps * 1514 / each.payload_bytes for each in results]

    with running_lab(tmp_path / "lab", link_speed_bps=LINK_SPEED_BPS) as (lab, key):
        router = lab.testbed.router
        before = await device_state(router, key)
        await output(router, key, "echo first >/etc/config/motto; touch /root/notes /usr/bin/installed-later")

        results, wire_rates = await flash_and_measure(slower, ["none", "wireguard"])
        assert wire_rates == pytest.approx([LINK_SPEED_BPS] * 2 + [LIMIT_BPS] * 2, rel=0.1)
        assert [each.bottleneck == "link" for each in results] == [True, True, False, False]
        assert results[0].firmware.kernel == "6.6.99"
        kept = "cat /etc/config/motto; ls /root; ls /usr/bin | grep later; echo migrated >/etc/config/motto"
        assert await output(router, key, kept) == "first"

        _, wire_rates = await flash_and_measure(first, "wireguard", departures[0].backup)
        assert wire_rates == pytest.approx([LINK_SPEED_BPS] * 2, rel=0.1)
        assert await output(router, key, "cat /etc/config/motto") == "first"
        # Link-local routes are listed in the order in which that boot's links came up.
        assert sorted(await device_state(router, key)) == sorted(before)
        assert not observer.dirty
