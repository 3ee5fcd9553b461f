import pytest

from tests.support.engine import Recorder, public_key, ssh_key
from tests.support.flashing import FlashableRouter, image_file
from tests.support.hosts import running_hosts
from workers.engine.flash import flash
from workers.engine.flash.outcome import await_return
from workers.engine.lease import Holder


class Bench(FlashableRouter):
    def __init__(self, hosts, folder):
        super().__init__(hosts)
        self.hosts, self.folder, self.observer, self.departures = hosts, folder, Recorder(), []

    def image(self, revision="r2-bbbb", **options):
        return image_file(self.folder, revision, **options)

    async def flash(self, image, *, holder=None, before_writing=None, timeout_s=60, **options):
        async def record(departure):
            self.departures.append(departure)
            if before_writing:
                await before_writing()

        return await flash(
            self.access,
            ssh_key(),
            self.observer,
            holder or Holder(),
            image,
            before_writing=record,
            timeout_s=timeout_s,
            **options,
        )

    async def settle(self, image, timeout_s=60):
        return await await_return(
            self.access, ssh_key(), self.observer, image, self.departures[-1], timeout_s
        )

    def wrap(self, program, script):
        """Runs `script` before each use of a program."""
        self.host.run(f"mv /usr/bin/{program} /usr/bin/{program}.real")
        self.write(f"/usr/bin/{program}", f'#!/bin/sh\n{script}\nexec {program}.real "$@"\n')
        self.host.run(f"chmod +x /usr/bin/{program}; echo /usr/bin/{program}.real >>/etc/lab/first-files")

    def is_untouched(self):
        marks = self.host.run("ls /tmp; ls /usr/lib | grep tunnelbench || true").split()
        return (self.flashes, marks, self.observer.dirty) == (0, ["sysinfo"], {})


@pytest.fixture
def router(tmp_path):
    with running_hosts(tmp_path, public_key()) as hosts:
        yield Bench(hosts, tmp_path)
