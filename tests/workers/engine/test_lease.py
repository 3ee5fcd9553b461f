import pytest

from tests.support.engine import Recorder, ssh_key
from workers.engine.device import LeaseLost
from workers.engine.lease import Holder, held_alone


@pytest.mark.parametrize("loss", ["rm {}/token", "rm -r {}"], ids=["being swept", "swept or rebooted"])
async def test_a_step_on_a_device_that_has_undone_the_run_is_no_success(hosts, loss):
    observer = Recorder()
    async with held_alone(hosts.testbed.router, ssh_key(), observer, Holder()) as device:
        hosts.router.run(loss.format(device.folder))

        with pytest.raises(LeaseLost):
            await device.require("true")

    assert "could not check it" in observer.dirty["device"]
