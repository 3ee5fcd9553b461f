import pytest

from tests.support.engine import Recorder
from tests.support.lab import output, running_lab
from workers.engine import reboot
from workers.engine.lease import Holder, clean

pytestmark = pytest.mark.lab


async def test_the_virtual_router_reboots_and_can_be_cleaned(tmp_path):
    with running_lab(tmp_path / "lab") as (lab, key):
        router, observer = lab.testbed.router, Recorder()
        await output(router, key, "touch /tmp/leftover")
        before = await reboot.look(router, key, Holder())
        assert not reboot.is_own_boot(before.id)
        await reboot.reboot(router, key, before, within_s=29)
        await reboot.await_new_boot(router, key, before.id, timeout_s=300)
        await clean(router, key, observer, Holder())
        assert (await reboot.look(router, key, Holder())).id != before.id
        assert ("leftover" in await output(router, key, "ls /tmp"), observer.dirty) == (False, {})
