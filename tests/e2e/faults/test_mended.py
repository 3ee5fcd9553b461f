"""Moments that the fault test hits only by luck, each brought about on purpose."""

import asyncio

import pytest

from backend.bench.errors import UserError
from backend.bench.steps import Change, command
from tests.e2e.faults import witness
from tests.support.engine import Recorder, comes_back, eventually, public_key, ssh_key
from tests.support.hosts import running_hosts
from workers.engine.lease import Holder, clean, held_alone
from workers.engine.ssh import connection

pytestmark = pytest.mark.slow

DROP = 'for pid in $(pgrep -x dropbear); do [ "$pid" = "$(cat /run/ssh.pid)" ] || kill -9 "$pid"; done'


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    with running_hosts(tmp_path_factory.mktemp("mended"), public_key()) as hosts:
        witness.install(hosts.router)
        yield hosts


@pytest.fixture
def before_call(hosts):
    """Makes the router run a script whenever a run calls the program."""
    wrappers = hosts.router.folder / "witness"
    written = []

    def arrange(program, script):
        written.append(wrappers / program)
        written[-1].write_text(f'#!/bin/sh\n{script}\nexec /usr/bin/{program} "$@"\n')
        written[-1].chmod(0o755)

    yield arrange
    for path in written:
        path.unlink()


@pytest.mark.parametrize("program", ["df", "uname"], ids=["while it is taken", "while it is probed"])
async def test_a_run_outlasts_a_drop_before_its_first_step(hosts, before_call, program):
    before, recorder = hosts.router.state(), Recorder()
    before_call(program, f"if [ ! -e /run/{program} ]; then : >/run/{program}; {DROP}; fi")

    await clean(hosts.testbed.router, ssh_key(), recorder, Holder())

    hosts.router.run(f"test -e /run/{program}")
    assert not recorder.dirty
    await comes_back(hosts.router.state, before)


async def test_a_device_that_was_taken_without_an_answer_is_dirty(hosts, before_call, monkeypatch):
    monkeypatch.setattr(connection, "REPEATS_AFTER_DROPS", 0)
    recorder = Recorder()
    before_call("df", f"if [ ! -e /run/unanswered ]; then : >/run/unanswered; {DROP}; fi")

    with pytest.raises(UserError, match="dropped"):
        await clean(hosts.testbed.router, ssh_key(), recorder, Holder("lab", 1))

    assert list(recorder.dirty) == ["device"]
    await eventually(lambda: hosts.router.run("cat /tmp/tunnelbench-*/token || true"))
    await clean(hosts.testbed.router, ssh_key(), Recorder(), Holder("lab", 2))


@pytest.mark.parametrize("error", [ConnectionResetError, BrokenPipeError])
async def test_a_login_that_is_cut_off_is_tried_again(hosts, monkeypatch, error):
    connect, tries = connection.asyncssh.connect, []

    def cut_off_once(*arguments, **options):
        tries.append(arguments)
        if len(tries) == 1:
            raise error
        return connect(*arguments, **options)

    monkeypatch.setattr(connection.asyncssh, "connect", cut_off_once)
    async with connection.Connection(hosts.testbed.router, ssh_key()) as opened:
        assert (await opened.run("echo in", 60)).text == "in"


async def test_a_successor_waits_for_a_run_that_is_giving_the_device_back(hosts):
    access, recorder = hosts.testbed.router, Recorder()
    slow_undo = command("sh -c {}", "echo begins >>/run/undo; sleep 1; echo ends >>/run/undo")

    async def earlier():
        async with held_alone(access, ssh_key(), Recorder(), Holder("lab", 1)) as device:
            await device.apply(Change("router", command("true"), slow_undo))

    giving_back = asyncio.create_task(earlier())
    await eventually(lambda: hosts.router.run("cat /run/undo || true"))
    async with held_alone(access, ssh_key(), recorder, Holder("lab", 2)) as device:
        await giving_back
        assert await device.require("cat /run/undo") == "begins\nends\n"
    assert not recorder.dirty
