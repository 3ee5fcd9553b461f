import asyncio
import multiprocessing
import pickle

import pytest

from tests.support.engine import eventually, ssh_key
from tests.support.flashing import FIRST_REVISION
from workers.engine.errors import FlashInProgress
from workers.engine.flash.records import BootedOldImage, NeverReturned, NeverStarted
from workers.engine.lease import Holder, clean
from workers.engine.ssh.connection import Connection

pytestmark = pytest.mark.slow


async def test_nothing_is_flashed_if_the_flash_cannot_be_recorded(router):
    async def fail():
        raise ConnectionError("the database is away")

    image = router.image()
    with pytest.raises(ConnectionError):
        await router.flash(image, before_writing=fail)
    assert router.is_untouched()
    with pytest.raises(NeverStarted):
        await router.settle(image)


async def test_a_reboot_does_not_pass_for_the_flash_of_a_rebuild(router):
    async def reboot():
        router.reboot()

    with pytest.raises(BootedOldImage):
        await router.flash(router.image(FIRST_REVISION), before_writing=reboot)
    assert router.flashes == 0


async def test_a_flash_that_was_found_unstarted_can_no_longer_start(router):
    async def be_overtaken():
        with pytest.raises(NeverStarted):
            await router.settle(image)

    image = router.image()
    with pytest.raises(NeverStarted):
        await router.flash(image, before_writing=be_overtaken)
    assert router.is_untouched()


async def test_a_run_that_lost_its_lease_does_not_flash(router):
    async def be_overtaken():
        await clean(router.access, ssh_key(), router.observer, Holder("lab", 2))

    with pytest.raises(NeverStarted):
        await router.flash(router.image(), holder=Holder("lab", 1), before_writing=be_overtaken)
    assert router.flashes == 0


async def test_a_start_that_arrives_twice_flashes_once(router, monkeypatch):
    run = Connection.run

    async def run_start_twice(connection, script, timeout_s):
        if "was_refused" in script:
            await run(connection, script, timeout_s)
            await eventually(lambda: router.flashes)
        return await run(connection, script, timeout_s)

    monkeypatch.setattr(Connection, "run", run_start_twice)
    with router.held_up(), pytest.raises(NeverReturned, match=r"has not rebooted.*Commencing upgrade"):
        await router.flash(router.image(), timeout_s=0.5)
    await router.settle(router.image())
    assert router.flashes == 1


async def test_a_cancelled_flash_goes_on_and_later_holders_leave_it_alone(router):
    image = router.image()
    with router.held_up():
        flashing = asyncio.create_task(router.flash(image, holder=Holder("lab", 1)))
        await eventually(lambda: router.flashes)
        flashing.cancel()
        with pytest.raises(asyncio.CancelledError):
            await flashing
        assert "Do not cut its power" in router.observer.dirty["device"]
        router.host.drop_ssh_connections()
        with pytest.raises(FlashInProgress):
            await clean(router.access, ssh_key(), router.observer, Holder("lab", 2))
        with pytest.raises(FlashInProgress):
            await router.flash(image, holder=Holder("lab", 3))
    facts = await router.settle(image)
    assert (facts.firmware.revision, router.flashes) == ("r2-bbbb", 1)


def flash_and_record(router, image):
    async def record():
        (router.folder / "departure").write_bytes(pickle.dumps(router.departures[0]))

    asyncio.run(router.flash(image, holder=Holder(grace_s=2), before_writing=record))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_killed_workers_flash_outlasts_the_undo_timer_and_is_settled_by_another(router):
    image = router.image()
    worker = multiprocessing.get_context("fork").Process(target=flash_and_record, args=(router, image))
    with router.held_up():
        worker.start()
        try:
            asyncio.run(eventually(lambda: router.flashes))
        finally:
            worker.kill()
            worker.join()
        router.host.run("while [ -e /tmp/tunnelbench-[0-9]* ]; do sleep 0.1; done")
        router.departures.append(pickle.loads((router.folder / "departure").read_bytes()))
        with pytest.raises(NeverReturned, match="has not rebooted"):
            asyncio.run(router.settle(image, timeout_s=0))
    facts = asyncio.run(router.settle(image))
    assert (facts.firmware.revision, router.flashes) == ("r2-bbbb", 1)
